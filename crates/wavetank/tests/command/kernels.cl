kernel void axpy(global float* y, global const float* x, float a) {
    uint i = __builtin_amdgcn_workgroup_id_x() * __builtin_amdgcn_workgroup_size_x() + __builtin_amdgcn_workitem_id_x();
    y[i] += a * x[i];
}

typedef struct { uint low; uint high; uint third; } Triple;

kernel void echo(global ulong* out, char small, Triple triple, local uint* first, local uint4* second, double wide) {
    out[0] = small;
    out[1] = triple.third;
    out[2] = (uint)(size_t)second - (uint)(size_t)first;
    out[3] = as_ulong(wide);
}

kernel void endless(global volatile uint* flag) {
    while (*flag == 0) {}
}
