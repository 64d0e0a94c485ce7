#define KERNEL __attribute__((global))

static __attribute__((device)) unsigned item() { return __builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x(); }

KERNEL void axpy(float* y, const float* x, float a, int n) {
    if ((int)item() < n) y[item()] += a * x[item()];
}

KERNEL void gather(float* y, const float* x, long stride) { y[item()] = x[(long)item() * stride]; }

struct Pair { int low, high; };

KERNEL void echo(double* out, char small, Pair pair, double wide, _Float16 narrow) {
    out[0] = small, out[1] = pair.high, out[2] = wide, out[3] = narrow;
}

KERNEL void endless(volatile int* flag) {
    while (*flag == 0) {}
}

KERNEL void follow(const long* table) { *(float*)table[item()] = item(); }
