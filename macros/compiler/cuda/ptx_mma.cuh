// The tensor-core instructions of sm_80 and later. Whole warps run them.
// Below, lane l is in quad g = l / 4 at position t = l % 4.

namespace tk {

// Loads COUNT (2 or 4) matrices of 8 rows of 16 bytes. Lane 8 m + r gives the offset of row r of
// matrix m. Word m gets bytes 4 t.. of row g; with TRANSPOSE, the 16-bit element g of rows 2 t and 2 t + 1.
template <int COUNT, bool TRANSPOSE> TK_FN void load_matrices(u32* to, i32 offset) {
  static_assert(COUNT == 2 || COUNT == 4);
#define TK_LDMATRIX(form)                                                                                     \
  if constexpr (COUNT == 4)                                                                                   \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];"                   \
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3]) : "r"(shared_address(offset)));         \
  else                                                                                                        \
    asm volatile("ldmatrix.sync.aligned.m8n8.x2" form ".shared.b16 {%0, %1}, [%2];"                           \
                 : "=r"(to[0]), "=r"(to[1]) : "r"(shared_address(offset)))
  if constexpr (TRANSPOSE) { TK_LDMATRIX(".trans"); } else { TK_LDMATRIX(""); }
}

// Rounds to 10 bits of mantissa with ties to even, as TMA does. Tensor cores ignore the bits below.
TK_FN f32 round_tf32(f32 x) {
#if __CUDA_ARCH__ >= 900
  u32 y;
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(y) : "f"(x));
  return bits_float(y);
#else
  return bits_float(x != x ? 0x7fffffffu : float_bits(x) + 0xfff + (float_bits(x) >> 13 & 1));
#endif
}

// Whether the card's mma.sync takes fp8. For the others ptxas would widen the operands, and
// version 13.0 can then garble one that is constant.
constexpr bool HAS_FP8_MMA = __CUDA_ARCH__ < 900 || __CUDA_ARCH__ >= 1200;

template <class T> TK_FN u32 widen_fp8_pair(u16 pair);  // in ptx_fp8.cuh

// C[16 x 8] += A[16 x K] B[K x 8], where K elements of T take 32 bytes. With T = f32 the
// inputs' low 13 bits are ignored. C is i32 for i8, else f32.
//   c0, c1: row g, columns 2 t and 2 t + 1;  c2, c3: the same of row g + 8
//   a0: row g, bytes 4 t..;  a1: row g + 8;  a2, a3: the same, 16 bytes further along K
//   b0: column g, bytes 4 t.. along K;  b1: 16 bytes further
template <class T, class C> TK_FN void mma(C& c0, C& c1, C& c2, C& c3, u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1) {
#define TK_MMA(form, reg)                                                                                    \
  asm volatile("mma.sync.aligned." form " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"   \
      : reg(c0), reg(c1), reg(c2), reg(c3) : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1))
  if constexpr (same<T, f16>) TK_MMA("m16n8k16.row.col.f32.f16.f16.f32", "+f");
  else if constexpr (same<T, bf16>) TK_MMA("m16n8k16.row.col.f32.bf16.bf16.f32", "+f");
  else if constexpr (same<T, f32>) TK_MMA("m16n8k8.row.col.f32.tf32.tf32.f32", "+f");
  else if constexpr (is_fp8<T> && !HAS_FP8_MMA) {
    TK_UNROLL for (u32 shift = 0; shift < 32; shift += 16) {
      const auto half = [&](u32 word) { return widen_fp8_pair<T>(word >> shift); };
      mma<f16>(c0, c1, c2, c3, half(a0), half(a1), half(a2), half(a3), half(b0), half(b1));
    }
  }
  else if constexpr (same<T, f8e4m3>) TK_MMA("m16n8k32.row.col.f32.e4m3.e4m3.f32", "+f");
  else if constexpr (same<T, f8e5m2>) TK_MMA("m16n8k32.row.col.f32.e5m2.e5m2.f32", "+f");
  else TK_MMA("m16n8k32.row.col.s32.s8.s8.s32", "+r");
}

}  // namespace tk
