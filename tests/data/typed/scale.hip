// Multiplies the first `n` elements of `x` by `by`.
extern "C" __global__ void scale(float* x, float by, size_t n) {
    size_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] *= by;
}
