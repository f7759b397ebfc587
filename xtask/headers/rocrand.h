#include <stddef.h>

/* HIP's C++ classes, which are passed by value in integer registers, as these are. */
typedef struct { unsigned short bits; } __half;
typedef struct __attribute__((aligned(16))) { unsigned int x, y, z, w; } uint4;
typedef struct ihipStream_t *hipStream_t;

#include <rocrand/rocrand.h>
