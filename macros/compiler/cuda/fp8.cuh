// The fp8 conversions for cards that lack them.

#ifndef TK_NATIVE_FP8
namespace tk {

template <class T> TK_FN f32 widen_fp8(T x) {
  if constexpr (same<T, f8e5m2>) return widen(f16{(u16)(x.bits << 8)});
  if ((x.bits & 0x7f) == 0x7f) return bits_float(0x7fffffffu);
  // The same fields as an f16, whose exponent's bias is 8 larger.
  return widen(f16{(u16)((x.bits & 0x80) << 8 | (x.bits & 0x7f) << 7)}) * 256.0f;
}

template <class T> TK_FN T narrow_fp8(f32 x) {
  constexpr bool E4 = same<T, f8e4m3>;
  constexpr u32 DROPPED = E4 ? 20 : 21, BIAS = E4 ? 7 : 15;
  if (x != x) return {0x7f};
  const u32 sign = float_bits(x) >> 24 & 0x80;
  const f32 size = float_min(bits_float(float_bits(x) & 0x7fffffffu), E4 ? 448.0f : 57344.0f);
  const u32 bits = float_bits(size);
  if (bits < (128 - BIAS) << 23) {
    // Adding a power of two whose last place is the smallest subnormal does the rounding.
    constexpr u32 ROUNDER = (128 - BIAS + DROPPED) << 23;
    return {(u8)(sign | (float_bits(size + bits_float(ROUNDER)) - ROUNDER))};
  }
  const u32 rounded = (bits + (1u << (DROPPED - 1)) - 1 + (bits >> DROPPED & 1)) >> DROPPED;
  return {(u8)(sign | (rounded - ((127 - BIAS) << (23 - DROPPED))))};
}

}  // namespace tk
#endif
