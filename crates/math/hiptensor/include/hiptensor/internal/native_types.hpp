// C++ names for the element types.
#ifndef HIPTENSOR_NATIVE_TYPES_HPP
#define HIPTENSOR_NATIVE_TYPES_HPP

#include <hip/hip_runtime.h>

#include <hip/hip_bfloat16.h>
#include <hip/hip_fp16.h>

namespace hiptensor {
#ifdef __FLT16_MAX__
using float16_t = _Float16;
#endif
using hfloat16_t = __half;
using bfloat16_t = hip_bfloat16;
using float32_t = float;
using float64_t = double;
}  // namespace hiptensor

#endif
