// The approximate instructions, for `fast_math`. They are good to about 22 bits.

namespace tk {

#define TK_APPROXIMATE(name, op) TK_FN f32 name(f32 x) { f32 y; asm(op " %0, %1;" : "=f"(y) : "f"(x)); return y; }

// One instruction each, for which subnormal operands and results are zero.
TK_APPROXIMATE(flushed_exp2, "ex2.approx.ftz.f32")
TK_APPROXIMATE(flushed_recip, "rcp.approx.ftz.f32")

// ptxas scales the operands of these into range.
TK_APPROXIMATE(fast_exp2, "ex2.approx.f32")
TK_APPROXIMATE(fast_recip, "rcp.approx.f32")
TK_APPROXIMATE(fast_sqrt, "sqrt.approx.f32")
TK_FN f32 fast_div(f32 a, f32 b) { f32 y; asm("div.full.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b)); return y; }
// Between 0.5 and 2 its error is absolute.
TK_APPROXIMATE(coarse_log2, "lg2.approx.f32")
// Good to about 11 bits.
TK_APPROXIMATE(fast_tanh, "tanh.approx.f32")

}  // namespace tk
