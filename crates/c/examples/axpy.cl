kernel void axpy(global float* y, global const float* x, float a) {
    uint i = __builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x();
    y[i] += a * x[i];
}
