// One format at two call sites, another at one, and a kernel that prints nothing.
extern "C" __global__ void twice(int n) {
    printf("n: %d, again\n", n);
    printf("between\n");
    printf("n: %d, again\n", n + 1);
}

extern "C" __global__ void silent(int* out) { *out = 1; }
