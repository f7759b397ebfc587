/* A user's program, which `cargo xtask dependent` builds and runs with an installed
 * `cargo rocm-sim`. Its argument names the kernel. */

#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(call) \
    if ((call) != 0) return fprintf(stderr, "%s failed\n", #call), 1

static const char SOURCE[] =
    "extern \"C\" __global__ void twice(float* x) { x[threadIdx.x] *= 2; }\n"
    "extern \"C\" __global__ void scribble(float* x) { x[threadIdx.x + (1ul << 36)] = 1; }\n";

int main(int argc, char** argv) {
    if (argc != 2) return 2;
    hiprtcProgram program;
    const char* target = "--offload-arch=gfx90a";
    size_t size;
    CHECK(hiprtcCreateProgram(&program, SOURCE, "kernels.hip", 0, NULL, NULL));
    CHECK(hiprtcCompileProgram(program, 1, &target));
    CHECK(hiprtcGetCodeSize(program, &size));
    char* code = malloc(size);
    CHECK(hiprtcGetCode(program, code));

    hipModule_t module;
    hipFunction_t kernel;
    float x[] = {1, 2, 3};
    void* on_gpu;
    void* arguments[] = {&on_gpu};
    CHECK(hipModuleLoadData(&module, code));
    CHECK(hipModuleGetFunction(&kernel, module, argv[1]));
    CHECK(hipMalloc(&on_gpu, sizeof x));
    CHECK(hipMemcpy(on_gpu, x, sizeof x, hipMemcpyHostToDevice));
    CHECK(hipModuleLaunchKernel(kernel, 1, 1, 1, 3, 1, 1, 0, NULL, arguments, NULL));
    CHECK(hipMemcpy(x, on_gpu, sizeof x, hipMemcpyDeviceToHost));
    printf("%g %g %g\n", x[0], x[1], x[2]);
    return 0;
}
