// The functions of `fast_math`. Each has a small relative error, whatever the size of its operand.

namespace tk {

constexpr f32 LOG2_E = 1.442695041f, LN_2 = 0.6931471806f;

// The root of a subnormal is normal, so squaring it is the cheapest way not to flush.
TK_FN f32 fast_exp(f32 x) {
  const f32 root = flushed_exp2(x * (LOG2_E / 2));
  return root * root;
}

// A quarter of the divisor has a normal reciprocal wherever the whole is finite.
TK_FN f32 fast_sigmoid(f32 x) { return 0.25f * flushed_recip(0.25f + flushed_exp2(::fma(x, -LOG2_E, -2.0f))); }

// `scale` times the natural logarithm, by Taylor's series near 1. Elsewhere it is `far`.
TK_FN f32 mend_log(f32 x, f32 scale, f32 far) {
  const f32 d = x - 1.0f;
  const f32 near = d * ::fma(d, ::fma(d, ::fma(d, scale / -4, scale / 3), scale / -2), scale);
  return tk::abs(d) < 0.0625f ? near : far;
}
TK_FN f32 fast_ln(f32 x) { return mend_log(x, 1.0f, coarse_log2(x) * LN_2); }
TK_FN f32 fast_log2(f32 x) { return mend_log(x, LOG2_E, coarse_log2(x)); }

// The long polynomial is a minimax fit of log2(erfc t) that leaves erf within 1e-6, and falls to -inf.
// Near 0 that error would be most of the result.
TK_FN f32 fast_erf(f32 x) {
  const f32 t = tk::abs(x);
  const f32 slope = ::fma(t, ::fma(t, ::fma(t, ::fma(t, -0.0029441586f, 0.029590046f), -0.14866564f), -0.91850936f), -1.627889f);
  const f32 near = x * ::fma(t * t, -0.3743700f, 1.1283757f);
  return t < 0.125f ? near : ::copysign(1.0f - flushed_exp2(t * slope), x);
}

}  // namespace tk
