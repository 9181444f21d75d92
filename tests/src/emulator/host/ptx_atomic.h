// The host's version of ptx_atomic.cuh.

namespace tk {

// Blocks run one after another, and within one only barriers count as ordering.
inline void fence() {}

template <class T, class Update> T read_modify_write(T* at, Update update) {
  T old;
  machine::begin_atomic(&old, at, sizeof(T));
  const T updated = update(old);
  machine::end_atomic(at, &updated, sizeof(T));
  return old;
}

#define TK_ATOMIC(name, T, updated) \
  inline T name(T* at, T value) { return read_modify_write(at, [=](T old) -> T { return updated; }); }
#define TK_INTEGER_ATOMICS(T)                         \
  TK_ATOMIC(atomic_add, T, (u64)old + (u64)value)     \
  TK_ATOMIC(atomic_min, T, old < value ? old : value) \
  TK_ATOMIC(atomic_max, T, old > value ? old : value) \
  TK_ATOMIC(atomic_and, T, old & value)               \
  TK_ATOMIC(atomic_or, T, old | value)                \
  TK_ATOMIC(atomic_xor, T, old ^ value)               \
  TK_ATOMIC(atomic_swap, T, value)
TK_INTEGER_ATOMICS(i32)
TK_INTEGER_ATOMICS(u32)
TK_INTEGER_ATOMICS(i64)
TK_INTEGER_ATOMICS(u64)
using machine::flush_subnormal;
TK_ATOMIC(atomic_add, f32, flush_subnormal(flush_subnormal(old) + flush_subnormal(value)))
TK_ATOMIC(atomic_add, f64, old + value)

#define TK_COMPARE_AND_SWAP(T)                                                          \
  inline T compare_and_swap_bits(T* at, T expected, T value) {                          \
    return read_modify_write(at, [=](T old) { return old == expected ? value : old; }); \
  }
TK_COMPARE_AND_SWAP(u16)
TK_COMPARE_AND_SWAP(u32)
TK_COMPARE_AND_SWAP(u64)

}  // namespace tk
