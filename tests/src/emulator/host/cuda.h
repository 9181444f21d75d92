// What NVRTC provides unasked: CUDA's keywords, `printf` and the maths functions.

#include "machine.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)

extern "C" int printf(const char* format, ...);

#define MATHS_1(name)                                           \
  inline float name(float x) { return __builtin_##name##f(x); } \
  inline double name(double x) { return __builtin_##name(x); }
#define MATHS_2(name)                                                       \
  inline float name(float x, float y) { return __builtin_##name##f(x, y); } \
  inline double name(double x, double y) { return __builtin_##name(x, y); }

// In a namespace, so that they differ from the C library's functions of the same names.
inline namespace maths {

MATHS_1(fabs) MATHS_1(sqrt) MATHS_1(cbrt) MATHS_1(erf)
MATHS_1(floor) MATHS_1(ceil) MATHS_1(round) MATHS_1(rint) MATHS_1(trunc)
MATHS_1(exp) MATHS_1(exp2) MATHS_1(expm1) MATHS_1(log) MATHS_1(log2) MATHS_1(log10) MATHS_1(log1p)
MATHS_1(sin) MATHS_1(cos) MATHS_1(tan) MATHS_1(asin) MATHS_1(acos) MATHS_1(atan)
MATHS_1(sinh) MATHS_1(cosh) MATHS_1(tanh) MATHS_1(asinh) MATHS_1(acosh) MATHS_1(atanh)
MATHS_2(fmod) MATHS_2(copysign) MATHS_2(hypot) MATHS_2(pow) MATHS_2(atan2)

inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
inline float rsqrt(float x) { return 1 / __builtin_sqrt(x); }
inline double rsqrt(double x) { return 1 / __builtin_sqrtl(x); }

}  // namespace maths

namespace machine {

template <class... Parameters> void call(void (*kernel)(Parameters...), void** values) {
  struct InOrder {
    InOrder(void (*kernel)(Parameters...), Parameters... parameters) { kernel(parameters...); }
  };
  InOrder{kernel, *static_cast<Parameters*>(*values++)...};
}

}  // namespace machine

#define EMULATOR_ENTRY(kernel) \
  extern "C" __attribute__((visibility("default"))) void emulator_entry(void** values) { machine::call(kernel, values); }
