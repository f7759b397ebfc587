#include <hip/hip_runtime.h>

extern "C" __global__ void count(unsigned* out) { out[threadIdx.x] = 3 * threadIdx.x; }
