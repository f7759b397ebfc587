// A BERT encoder. Matrices are row-major, with a row for each token.
// build.rs defines WIDTH, HEADS and TILE. Any block size and wave size will do.

#include <hip/hip_runtime.h>

#include <cmath>
#include <cstdint>

constexpr uint32_t HEAD_WIDTH = WIDTH / HEADS;
constexpr uint32_t MAX_BLOCK = 1024;

// The sum of `value` over the block, for all of its threads.
__device__ float block_sum(float value) {
    __shared__ float partial[MAX_BLOCK];
    partial[threadIdx.x] = value;
    __syncthreads();
    for (uint32_t count = blockDim.x; count > 1; count = (count + 1) / 2) {
        uint32_t other = threadIdx.x + (count + 1) / 2;
        if (other < count) partial[threadIdx.x] += partial[other];
        __syncthreads();
    }
    float sum = partial[0];
    __syncthreads();
    return sum;
}

// A thread for each element.
extern "C" __global__ void look_up(const uint32_t* ids, const float* words, float* out, uint32_t tokens) {
    uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < tokens * WIDTH) out[i] = words[ids[i / WIDTH] * WIDTH + i % WIDTH];
}

// x = layer_norm(x + addend). A block for each token.
extern "C" __global__ void add_and_normalise(float* x, const float* addend, const float* scale,
                                             const float* shift) {
    x += blockIdx.x * WIDTH;
    addend += blockIdx.x * WIDTH;
    float sum = 0, squares = 0;
    for (uint32_t i = threadIdx.x; i < WIDTH; i += blockDim.x) sum += x[i] += addend[i];
    float mean = block_sum(sum) / WIDTH;
    for (uint32_t i = threadIdx.x; i < WIDTH; i += blockDim.x) squares += (x[i] - mean) * (x[i] - mean);
    float factor = 1 / std::sqrt(block_sum(squares) / WIDTH + 1e-12f);
    for (uint32_t i = threadIdx.x; i < WIDTH; i += blockDim.x) {
        x[i] = (x[i] - mean) * factor * scale[i] + shift[i];
    }
}

// out = x * weights + bias. A thread for each column and TILE rows, which share its weights.
extern "C" __global__ void linear(const float* __restrict__ x, const float* __restrict__ weights,
                                  const float* __restrict__ bias, float* __restrict__ out,
                                  uint32_t inputs, uint32_t outputs) {
    uint32_t column = blockIdx.x * blockDim.x + threadIdx.x;
    if (column >= outputs) return;
    x += blockIdx.y * TILE * inputs;
    out += blockIdx.y * TILE * outputs;
    float sums[TILE] = {};
#pragma unroll 4
    for (size_t i = 0; i < inputs; i++) {
        float weight = weights[i * outputs + column];
        for (size_t row = 0; row < TILE; row++) sums[row] += x[row * inputs + i] * weight;
    }
    for (uint32_t row = 0; row < TILE; row++) out[row * outputs + column] = sums[row] + bias[column];
}

// A thread for each element.
extern "C" __global__ void gelu(float* x, uint32_t count) {
    uint32_t i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) x[i] *= 0.5f * (1 + std::erf(x[i] * float(M_SQRT1_2)));
}

// A thread for each token and head. The softmax is rescaled as it goes, so no score is stored.
extern "C" __global__ void attend(const float* queries, const float* keys, const float* values,
                                  float* out, uint32_t tokens) {
    uint32_t thread = blockIdx.x * blockDim.x + threadIdx.x;
    if (thread >= tokens * HEADS) return;
    const float* query = queries + thread * HEAD_WIDTH;
    float highest = -INFINITY, total = 0, sums[HEAD_WIDTH] = {};
    for (uint32_t token = 0; token < tokens; token++) {
        uint32_t at = token * WIDTH + thread % HEADS * HEAD_WIDTH;
        float score = 0;
        for (uint32_t i = 0; i < HEAD_WIDTH; i++) score += query[i] * keys[at + i];
        score /= std::sqrt(float(HEAD_WIDTH));
        float next = std::fmax(highest, score);
        float kept = std::exp(highest - next), weight = std::exp(score - next);
        for (uint32_t i = 0; i < HEAD_WIDTH; i++) sums[i] = sums[i] * kept + weight * values[at + i];
        total = total * kept + weight;
        highest = next;
    }
    for (uint32_t i = 0; i < HEAD_WIDTH; i++) out[thread * HEAD_WIDTH + i] = sums[i] / total;
}

// The mean of the rows, scaled to length 1. One block.
extern "C" __global__ void pool(const float* x, float* out, uint32_t tokens) {
    float squares = 0;
    for (uint32_t i = threadIdx.x; i < WIDTH; i += blockDim.x) {
        float sum = 0;
        for (uint32_t token = 0; token < tokens; token++) sum += x[token * WIDTH + i];
        out[i] = sum;
        squares += sum * sum;
    }
    float length = std::sqrt(block_sum(squares));
    for (uint32_t i = threadIdx.x; i < WIDTH; i += blockDim.x) out[i] /= length;
}
