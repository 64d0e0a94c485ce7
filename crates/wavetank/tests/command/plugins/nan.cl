#define ITEM __builtin_amdgcn_workitem_id_x()

// With an offset of 0 it is right, though the steps of 0 / 1 make NaNs on the way.
kernel void roots(global float* out, float offset) {
    float ratio = (float)ITEM / (ITEM + 1);
    float root = __builtin_sqrtf(ratio - offset); // root
    out[ITEM] = root * 3 + 1;
}
