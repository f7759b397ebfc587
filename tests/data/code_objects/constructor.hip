// A function that the runtime runs when it loads the module.
__device__ int* volatile p;
__attribute__((constructor)) __device__ void start() { *p = 1; }
