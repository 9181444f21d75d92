// Relaxed atomics on global memory, which return the old value. A fence on each side makes one
// acquire-release.

namespace tk {

TK_FN void fence() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

#define TK_ATOMIC(name, T, op, reg)                                                                \
  TK_FN T name(T* at, T value) {                                                                   \
    T old;                                                                                         \
    asm volatile("atom.relaxed.gpu.global." op " %0, [%1], %2;" : "=" reg(old) : "l"(at), reg(value) : "memory"); \
    return old;                                                                                    \
  }
#define TK_INTEGER_ATOMICS(T, bits, order, reg) \
  TK_ATOMIC(atomic_add, T, "add.u" bits, reg)   \
  TK_ATOMIC(atomic_min, T, "min." order, reg)   \
  TK_ATOMIC(atomic_max, T, "max." order, reg)   \
  TK_ATOMIC(atomic_and, T, "and.b" bits, reg)   \
  TK_ATOMIC(atomic_or, T, "or.b" bits, reg)     \
  TK_ATOMIC(atomic_xor, T, "xor.b" bits, reg)   \
  TK_ATOMIC(atomic_swap, T, "exch.b" bits, reg)
TK_INTEGER_ATOMICS(i32, "32", "s32", "r")
TK_INTEGER_ATOMICS(u32, "32", "u32", "r")
TK_INTEGER_ATOMICS(i64, "64", "s64", "l")
TK_INTEGER_ATOMICS(u64, "64", "u64", "l")
TK_ATOMIC(atomic_add, f32, "add.f32", "f")
TK_ATOMIC(atomic_add, f64, "add.f64", "d")

#define TK_COMPARE_AND_SWAP(T, bits, reg)                                          \
  TK_FN T compare_and_swap_bits(T* at, T expected, T value) {                      \
    T old;                                                                         \
    asm volatile("atom.relaxed.gpu.global.cas.b" bits " %0, [%1], %2, %3;"         \
                 : "=" reg(old) : "l"(at), reg(expected), reg(value) : "memory");  \
    return old;                                                                    \
  }
TK_COMPARE_AND_SWAP(u16, "16", "h")
TK_COMPARE_AND_SWAP(u32, "32", "r")
TK_COMPARE_AND_SWAP(u64, "64", "l")

}  // namespace tk
