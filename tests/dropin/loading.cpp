// The driver's ways to find functions and to load code. The files come from caller.cu, callee.cu and kernels.cu.
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <sys/mman.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <string>

#define EXPECT(condition) ((condition) ? void() : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))
#define OK(call) EXPECT((call) == 0)

std::string read(const char *path) {
    std::ifstream file(path, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
}

// Launches one block, whose argument is an array of results.
const int *run(CUfunction function, int threads) {
    CUdeviceptr out;
    OK(cuMemAllocManaged(&out, threads * sizeof(int), CU_MEM_ATTACH_GLOBAL));
    void *arguments[] = {&out};
    OK(cuLaunchKernel(function, 1, 1, 1, threads, 1, 1, 0, 0, arguments, nullptr));
    OK(cuCtxSynchronize());
    return (int *)out;
}

int target_of(const void *image) {
    CUmodule module;
    CUfunction function;
    OK(cuModuleLoadData(&module, image));
    OK(cuModuleGetFunction(&function, module, "target"));
    return *run(function, 1);
}

void entry_points() {
    auto finds = [](const char *name, int version, int flags, const char *symbol, int outcome = 0) {
        void *found = &found;
        CUdriverProcAddressQueryResult result;
        OK(cuGetProcAddress(name, &found, version, flags, &result));
        return result == outcome && found == (symbol ? dlsym(RTLD_DEFAULT, symbol) : nullptr) && (found || outcome);
    };
    const int per_thread = CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    EXPECT(finds("cuCtxCreate", 3020, 0, "cuCtxCreate_v2"));
    EXPECT(finds("cuCtxCreate", 12040, 0, "cuCtxCreate_v3"));
    EXPECT(finds("cuCtxCreate", 12050, per_thread, "cuCtxCreate_v4"));
    EXPECT(finds("cuCtxGetDevice", 12090, 0, "cuCtxGetDevice"));
    EXPECT(finds("cuCtxGetDevice", 13000, 0, "cuCtxGetDevice_v2"));
    EXPECT(finds("cuMemcpyHtoD", 12000, CU_GET_PROC_ADDRESS_LEGACY_STREAM, "cuMemcpyHtoD_v2"));
    EXPECT(finds("cuMemcpyHtoD", 12000, per_thread, "cuMemcpyHtoD_v2_ptds"));
    EXPECT(finds("cuStreamGetCaptureInfo", 12000, per_thread, "cuStreamGetCaptureInfo_v2_ptsz"));
    EXPECT(finds("cuLibraryLoadData", 11080, 0, nullptr, CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT));
    EXPECT(finds("cuMemAlloc_v2", 12000, 0, nullptr, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND));

    void *found;
    EXPECT(cuGetProcAddress("cuInit", &found, 99000, 0, nullptr) == CUDA_ERROR_INVALID_VALUE);
    EXPECT(cuGetProcAddress("cuInit", &found, 12000, 8, nullptr) == CUDA_ERROR_INVALID_VALUE);
    OK(cudaGetDriverEntryPointByVersion("cuLaunchKernel", &found, 12000, cudaEnablePerThreadDefaultStream));
    EXPECT(found == dlsym(RTLD_DEFAULT, "cuLaunchKernel_ptsz"));
}

void images() {
    // The device is an sm_80.
    EXPECT(target_of(read("75-80-90.fatbin").data()) == 800);
    EXPECT(target_of(read("concat.fatbin").data()) == 800);
    EXPECT(target_of(read("lineinfo.cubin").data()) == 800);
    EXPECT(target_of(read("lineinfo.fatbin").data()) == 800);
    CUmodule module;
    EXPECT(cuModuleLoad(&module, "90-120.fatbin") == CUDA_ERROR_NO_BINARY_FOR_GPU);
    EXPECT(cuModuleLoad(&module, "90.ptx") == CUDA_ERROR_INVALID_PTX);
    EXPECT(cuModuleLoad(&module, "plain.cubin") == CUDA_ERROR_NO_BINARY_FOR_GPU);
    EXPECT(cuModuleLoadData(&module, (void *)8) == CUDA_ERROR_INVALID_VALUE);

    // Each image ends where the memory does, so reading too far would crash.
    const size_t room = 1 << 20;
    char *end = (char *)mmap(nullptr, 2 * room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + room;
    OK(mprotect(end, room, PROT_NONE));
    for (auto path : {"75-80-90.fatbin", "lineinfo.cubin"}) {
        std::string image = read(path);
        for (size_t kept : {size_t(8), size_t(72), image.size() / 2})
            EXPECT(cuModuleLoadData(&module, memcpy(end - kept, image.data(), kept)) == CUDA_ERROR_INVALID_IMAGE);
    }
}

void libraries() {
    CUlibrary library, owner;
    CUkernel kernel, all[3] = {};
    CUfunction function, same;
    CUmodule module, its_module;
    CUdeviceptr address;
    size_t bytes;
    unsigned count;
    OK(cuLibraryLoadFromFile(&library, "75-80-90.fatbin", nullptr, nullptr, 0, nullptr, nullptr, 0));
    OK(cuLibraryGetKernel(&kernel, library, "step"));
    EXPECT(cuLibraryGetKernel(all, library, "absent") == CUDA_ERROR_NOT_FOUND);
    OK(cuLibraryGetKernelCount(&count, library));
    OK(cuLibraryEnumerateKernels(all, 3, library));
    EXPECT(count == 2 && (all[0] == kernel) + (all[1] == kernel) == 1 && !all[2]);
    OK(cuKernelGetLibrary(&owner, kernel));
    OK(cuKernelGetFunction(&function, kernel));
    OK(cuLibraryGetModule(&module, library));
    OK(cuModuleGetFunction(&same, module, "step"));
    OK(cuFuncGetModule(&its_module, function));
    EXPECT(owner == library && same == function && its_module == module);

    const char *name;
    size_t offset;
    int threads;
    OK(cuKernelGetName(&name, kernel));
    OK(cuFuncGetParamInfo(function, 0, &offset, &bytes));
    OK(cuKernelGetAttribute(&threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, kernel, 0));
    EXPECT(!strcmp(name, "step") && offset == 0 && bytes == 8 && threads == 64);
    EXPECT(cuKernelGetParamInfo(kernel, 1, &offset, nullptr) == CUDA_ERROR_INVALID_VALUE);

    // Both kinds of handle reach one copy of the variables.
    EXPECT(*run((CUfunction)kernel, 1) == 8 && *run(function, 1) == 9);
    OK(cuLibraryGetGlobal(&address, &bytes, library, "counter"));
    OK(cuMemcpyDtoH(&count, address, bytes));
    EXPECT(bytes == 4 && count == 9);
    EXPECT(cuLibraryGetManaged(&address, nullptr, library, "counter") == CUDA_ERROR_NOT_FOUND);
    OK(cuLibraryGetManaged(&address, nullptr, library, "steps"));
    EXPECT(*(int *)address == 2);

    // Another device has its own variables, but for the managed ones.
    OK(cudaSetDevice(1));
    EXPECT(*run((CUfunction)kernel, 1) == 8 && *(int *)address == 3);
    OK(cudaSetDevice(0));

    EXPECT(cuModuleUnload(module) == CUDA_ERROR_NOT_PERMITTED);
    OK(cuLibraryUnload(library));
    EXPECT(cuLibraryGetKernel(all, library, "step") == CUDA_ERROR_INVALID_HANDLE);
    EXPECT(cuKernelGetFunction(&same, kernel) == CUDA_ERROR_INVALID_HANDLE);
    EXPECT(cuFuncGetModule(&module, function) == CUDA_ERROR_INVALID_HANDLE);
}

void links() {
    char log[48];
    CUjit_option keys[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)sizeof log}, *image;
    CUlinkState link;
    OK(cuLinkCreate(2, keys, values, &link));
    char bad[] = ".version 8.0 .target sm_80 .address_size 64 .entry k() { mov.u32 %nonsense, 1; }";
    EXPECT(cuLinkAddData(link, CU_JIT_INPUT_PTX, bad, sizeof bad, "bad", 0, 0, 0) == CUDA_ERROR_INVALID_PTX);
    EXPECT(strstr(log, "nonsense") && (size_t)values[1] == strlen(log) && strlen(log) < sizeof log);

    std::string caller = read("caller.ptx");
    OK(cuLinkAddData(link, CU_JIT_INPUT_PTX, caller.data(), caller.size() + 1, nullptr, 0, 0, 0));
    OK(cuLinkAddFile(link, CU_JIT_INPUT_OBJECT, "callee.o", 0, 0, 0));
    OK(cuLinkAddFile(link, CU_JIT_INPUT_LIBRARY, "libcudadevrt.a", 0, 0, 0));
    EXPECT(cuLinkAddFile(link, CU_JIT_INPUT_PTX, "absent", 0, 0, 0) == CUDA_ERROR_FILE_NOT_FOUND);
    OK(cuLinkComplete(link, &image, nullptr));
    CUmodule module;
    CUfunction function;
    OK(cuModuleLoadDataEx(&module, image, 0, nullptr, nullptr));
    OK(cuModuleGetFunction(&function, module, "gather"));
    const int *out = run(function, 4);
    for (int i = 0; i < 4; i++) EXPECT(out[i] == 1250 + i);

    OK(cuLinkAddFile(link, CU_JIT_INPUT_OBJECT, "callee.o", 0, 0, 0));
    EXPECT(cuLinkComplete(link, &image, nullptr) == CUDA_ERROR_INVALID_PTX && *log);
    OK(cuLinkDestroy(link));
    EXPECT(cuLinkDestroy(link) == CUDA_ERROR_INVALID_HANDLE);
}

int main() {
    OK(cudaFree(nullptr));
    entry_points();
    images();
    libraries();
    // The linked kernel prints the start of this word.
    links();
    puts("sed");
}
