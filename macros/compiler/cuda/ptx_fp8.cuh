// The fp8 conversions of sm_89 and later. Without TK_NATIVE_FP8, fp8.cuh does them in software.

#if __CUDA_ARCH__ >= 890
#define TK_NATIVE_FP8

namespace tk {

// To the `f16` halves of a word.
template <class T> TK_FN u32 widen_fp8_pair(u16 pair) {
  u32 y;
  if constexpr (same<T, f8e4m3>) asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(y) : "h"(pair));
  else asm("cvt.rn.f16x2.e5m2x2 %0, %1;" : "=r"(y) : "h"(pair));
  return y;
}

template <class T> TK_FN f32 widen_fp8(T x) {
  return widen(f16{(u16)(same<T, f8e4m3> ? widen_fp8_pair<T>(x.bits) : x.bits << 8)});
}

template <class T> TK_FN T narrow_fp8(f32 x) {
  u16 pair;
  if constexpr (same<T, f8e4m3>) asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(x));
  else asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(x));
  return {(u8)pair};
}

}  // namespace tk
#endif
