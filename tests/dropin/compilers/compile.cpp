// Has NVRTC or nvJitLink make a cubin with no option but the target, and runs it.
// Usage: compile nvrtc|link|lto [PATH_OF_NVRTC]. With a path, NVRTC is opened. Otherwise it must be linked.
#include <cuda.h>
#include <dlfcn.h>
#include <nvJitLink.h>
#include <nvrtc.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#define OK(call)                                             \
    if (int status = (call)) {                               \
        std::printf("%s gave %d\n", #call, status);          \
        std::exit(1);                                        \
    }

#ifdef OPENED
void *nvrtc;
#define NVRTC(name) ((decltype(&name))dlsym(nvrtc, #name))
#else
#define NVRTC(name) name
#endif

const std::string CALLEE = "__device__ int triple(int x) { return 3 * x; }\n";
const std::string CALLER = R"(__device__ int triple(int);
    extern "C" __global__ void fill(int *out) { out[threadIdx.x] = triple(threadIdx.x); })";

template <typename Size, typename Get>
std::string compile(const std::string &source, std::vector<const char *> options, Size size, Get get) {
    nvrtcProgram program;
    size_t bytes;
    OK(NVRTC(nvrtcCreateProgram)(&program, source.c_str(), "fill.cu", 0, nullptr, nullptr));
    OK(NVRTC(nvrtcCompileProgram)(program, options.size(), options.data()));
    OK(size(program, &bytes));
    std::string image(bytes, 0);
    OK(get(program, image.data()));
    return image;
}

std::string link(bool lto) {
    nvJitLinkHandle link;
    size_t bytes;
    const char *options[] = {"-arch=sm_80", "-lto"};
    OK(nvJitLinkCreate(&link, 1 + lto, options));
    for (auto &source : {CALLER, CALLEE}) {
        auto input = lto ? compile(source, {"-dlto"}, NVRTC(nvrtcGetLTOIRSize), NVRTC(nvrtcGetLTOIR))
                         : compile(source, {"-rdc=true"}, NVRTC(nvrtcGetPTXSize), NVRTC(nvrtcGetPTX));
        // What the program asks for in place of a cubin must stay as it is.
        OK(!lto && input.find(".loc") != std::string::npos);
        OK(nvJitLinkAddData(link, lto ? NVJITLINK_INPUT_LTOIR : NVJITLINK_INPUT_PTX, input.data(), input.size(), "input"));
    }
    OK(nvJitLinkComplete(link));
    OK(nvJitLinkGetLinkedCubinSize(link, &bytes));
    std::string cubin(bytes, 0);
    OK(nvJitLinkGetLinkedCubin(link, cubin.data()));
    return cubin;
}

int main(int, char **arguments) {
#ifdef OPENED
    nvrtc = dlopen(arguments[2], RTLD_NOW);
    OK(!nvrtc);
#endif
    std::string way = arguments[1];
    auto cubin = way == "nvrtc" ? compile(CALLEE + CALLER, {"--gpu-architecture=sm_80"}, NVRTC(nvrtcGetCUBINSize),
                                          NVRTC(nvrtcGetCUBIN))
                                : link(way == "lto");
    CUcontext context;
    CUmodule module;
    CUfunction fill;
    CUdeviceptr out;
    void *parameters[] = {&out};
    int results[32];
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    OK(cuModuleLoadData(&module, cubin.data()));
    OK(cuModuleGetFunction(&fill, module, "fill"));
    OK(cuMemAlloc(&out, sizeof results));
    OK(cuLaunchKernel(fill, 1, 1, 1, 32, 1, 1, 0, nullptr, parameters, nullptr));
    OK(cuMemcpyDtoH(results, out, sizeof results));
    for (int i = 0; i < 32; i++) OK(results[i] != 3 * i);
    std::puts("passed");
}
