// The host's version of ptx_fast.cuh.

namespace tk {

// The hardware's results are not rounded to nearest, so these err by a unit in the last place
// wherever the result is no power of two. A rewrite that counts on more fails here too.
inline f32 roughly(f32 x) {
  const u32 bits = float_bits(x), fraction = bits & 0x7fffff;
  return fraction > 1 && x - x == 0 ? bits_float(bits ^ 1) : x;
}

inline f32 fast_exp2(f32 x) { return roughly(::exp2(x)); }
inline f32 fast_recip(f32 x) { return roughly(1 / x); }
inline f32 fast_sqrt(f32 x) { return roughly(::sqrt(x)); }
inline f32 fast_div(f32 a, f32 b) { return float_bits(b) & 0x7fffff ? roughly(a / b) : a / b; }
inline f32 coarse_log2(f32 x) { return roughly(::log2(x)); }
inline f32 fast_tanh(f32 x) { return roughly(::tanh(x)); }
inline f32 flushed_exp2(f32 x) { return machine::flush_subnormal(fast_exp2(x)); }
inline f32 flushed_recip(f32 x) { return machine::flush_subnormal(fast_recip(machine::flush_subnormal(x))); }

}  // namespace tk
