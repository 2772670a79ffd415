// A program that loads itself as a plug-in again and again. Each of the two has a static runtime.
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

#define EXPECT(condition) ((condition) ? void() : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))

#ifdef PLUG_IN
static __managed__ int table[1 << 20];

// It runs after the plug-in's code is unregistered.
__attribute__((destructor(101))) static void unload() { EXPECT(table[5] == 1); }

extern "C" void work() {
    EXPECT(cudaPeekAtLastError() == cudaSuccess);
    table[5]++;
    EXPECT(cudaSetDevice(-1) == cudaErrorInvalidDevice && cudaPeekAtLastError() == cudaErrorInvalidDevice);
}
#else
int main() {
    size_t free_bytes[4], total;
    for (size_t &left : free_bytes) {
        EXPECT(cudaGetDeviceCount(nullptr) == cudaErrorInvalidValue);
        void *plug_in = dlopen("./plug_in.so", RTLD_NOW);
        EXPECT(plug_in);
        ((void (*)())dlsym(plug_in, "work"))();
        EXPECT(cudaGetLastError() == cudaErrorInvalidValue && cudaGetLastError() == cudaSuccess);
        EXPECT(!cudaMemGetInfo(&left, &total) && left == free_bytes[0]);
        dlclose(plug_in);
        EXPECT(!dlopen("./plug_in.so", RTLD_NOW | RTLD_NOLOAD));
    }
    puts("passed");
}
#endif
