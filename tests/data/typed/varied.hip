#include <hip/hip_fp16.h>
#include <particle.h>

/* Sets out[i] = a * x[i] + bias[i], for i < n.
 *
 *     `bias` may be null.
 */
extern "C" __global__ void axpb(float a, const float* __restrict__ x, const float* bias,
                                float* out, unsigned n) {
    if (threadIdx.x < n) out[threadIdx.x] = a * x[threadIdx.x] + (bias ? bias[threadIdx.x] : 0);
}

/// Adds `step` to a particle.
extern "C" __global__ void moveParticle(Particle* particle, Particle step, Header type, Rounding) {
    particle->mass += step.mass * SCALE + type.length;
    particle->velocity.z += step.velocity.z;
    particle->alive = step.alive;
}

namespace math {
// Stores `value`.
template <typename T>
__global__ void fill(T* out, T value) { out[threadIdx.x] = value; }

__global__ void widen(const __half* in, int64_t* out) { *out = (float)*in; }
}

#define COPY(NAME, TYPE) \
    extern "C" __global__ void NAME(const void* from, TYPE* to) { *to = *(const TYPE*)from; }

// Copies 16 bytes.
COPY(load, float4)

#ifdef __gfx90a__
extern "C" __global__ void only_gfx90a() {}
#endif
