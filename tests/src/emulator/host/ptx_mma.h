// The host's version of ptx_mma.cuh.

namespace tk {

template <int COUNT, bool TRANSPOSE> void load_matrices(u32* to, i32 offset) {
  static_assert(COUNT == 2 || COUNT == 4);
  machine::load_matrices(to, offset, COUNT, TRANSPOSE);
}

inline f32 round_tf32(f32 x) { return bits_float(machine::round_to_tf32(float_bits(x))); }

template <class T, class C> void mma(C& c0, C& c1, C& c2, C& c3, u32 a0, u32 a1, u32 a2, u32 a3, u32 b0, u32 b1) {
  C c[] = {c0, c1, c2, c3};
  const u32 a[] = {a0, a1, a2, a3}, b[] = {b0, b1};
  machine::mma(operand_type<T>(), c, a, b);
  c0 = c[0], c1 = c[1], c2 = c[2], c3 = c[3];
}

}  // namespace tk
