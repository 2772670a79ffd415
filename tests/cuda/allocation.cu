// Who may touch memory and for how long, and when it is used again.
// builds: optimised
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"

constexpr size_t MB = 1 << 20;

__global__ void store(u32 *to, s64 index, u32 value) { to[index] = value; }
__global__ void wait_for(volatile u32 *gate) {
    while (!*gate) {}
}

u32 fetch(const void *address) {
    u32 value;
    OK(cudaMemcpy(&value, address, 4, cudaMemcpyDefault));
    return value;
}

cudaStream_t new_stream() {
    cudaStream_t stream;
    OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

CASE(registered_pages_must_allow_what_the_device_may_do) {
    u32 *pages = (u32 *)mmap(nullptr, 3 * 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages + 1024, 4096, PROT_READ);
    mprotect(pages + 2048, 4096, PROT_NONE);
    REFUSED(cudaHostRegister(pages, 4097, 0), cudaErrorInvalidValue);
    REFUSED(cudaHostRegister(pages, 8193, cudaHostRegisterReadOnly), cudaErrorInvalidValue);
    OK(cudaHostRegister(pages, 4096, 0));
    OK(cudaHostUnregister(pages));
    OK(cudaHostRegister(pages, 8192, cudaHostRegisterReadOnly));
    store<<<1, 1>>>(pages, 1024, 1);
    EXPECT_EQ(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
}
