// Two processes that share memory, and the line between them.
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

inline int line;
inline pid_t child;

// The child runs `body`. A process must fork before its first CUDA call.
inline void start_child(void (*body)()) {
    int ends[2];
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
    child = fork();
    line = ends[child == 0];
    close(ends[child != 0]);
    if (child == 0) body(), exit(has_failed);
}

// The status is as `waitpid` gives it.
inline void expect_child_to_end(int expected = 0) {
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, expected);
}

inline void kill_child() {
    kill(child, SIGKILL);
    expect_child_to_end(SIGKILL);
}

template <class T = char> void tell(T value = T()) { EXPECT_EQ(write(line, &value, sizeof value), sizeof value); }

template <class T = char> T hear() {
    T value;
    EXPECT_EQ(read(line, &value, sizeof value), sizeof value);
    return value;
}

struct Parcel {
    char byte = 0;
    iovec data{&byte, 1};
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))]{};
    msghdr message{nullptr, 0, &data, 1, control, sizeof control, 0};
    int &descriptor() { return *(int *)CMSG_DATA(CMSG_FIRSTHDR(&message)); }
};

inline void give_descriptor(int descriptor) {
    Parcel parcel;
    *CMSG_FIRSTHDR(&parcel.message) = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    parcel.descriptor() = descriptor;
    EXPECT_EQ(sendmsg(line, &parcel.message, 0), 1);
    close(descriptor);
}

// As the import calls take it.
inline void *take_descriptor() {
    Parcel parcel;
    EXPECT_EQ(recvmsg(line, &parcel.message, 0), 1);
    return (void *)(size_t)parcel.descriptor();
}
