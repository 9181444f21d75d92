// The host's version of ptx_mma.cuh.

namespace tk {

template <int COUNT, bool TRANSPOSE> void load_matrices(u32* to, i32 offset) {
  machine::load_matrices(to, offset, COUNT, TRANSPOSE);
}

inline f32 round_tf32(f32 x) { return x != x ? x : bits_float((float_bits(x) + 0x1000) & ~0x1fffu); }

template <class T, class C> void mma(C& c0, C& c1, C& c2, C& c3, u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1) {
  using machine::Operand;
  constexpr Operand TYPE = same<T, f16> ? Operand::f16 : same<T, bf16> ? Operand::bf16 : same<T, f32> ? Operand::tf32
                         : same<T, f8e4m3> ? Operand::e4m3 : same<T, f8e5m2> ? Operand::e5m2 : Operand::i8;
  C c[] = {c0, c1, c2, c3};
  const u32 a[] = {a0, a1, a2, a3}, b[] = {b0, b1};
  machine::mma(TYPE, c, a, b);
  c0 = c[0], c1 = c[1], c2 = c[2], c3 = c[3];
}

}  // namespace tk
