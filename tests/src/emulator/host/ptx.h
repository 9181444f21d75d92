// The host's version of ptx.cuh.

#define TK_UNROLL
#define TK_ROLLED

// The operands' constraints have been removed from the kernel's text.
#define TK_INLINE_PTX(text, result, ...) tk::inline_ptx(text, result, __VA_ARGS__)

namespace tk {

template <class T> u64 register_bits(T x) {
  u64 bits = 0;
  __builtin_memcpy(&bits, &x, sizeof x);
  return bits;
}

template <class Result, class... Inputs> void inline_ptx(const char* text, Result& result, Inputs... inputs) {
  const u64 registers[] = {register_bits(inputs)...};
  const u64 bits = machine::interpret(text, registers, sizeof...(inputs));
  __builtin_memcpy(&result, &bits, sizeof result);
}

// ---- Threads.

inline i32 thread_id() { return machine::thread_index(); }
inline i32 thread_id_here() { return thread_id(); }
template <int AXIS> u32 block_id() {
  const auto [x, y, z] = machine::block_index();
  return AXIS == 0 ? x : AXIS == 1 ? y : z;
}

inline void barrier() { machine::sync_block(); }
template <int BARRIER, int THREADS> bool barrier_any(bool vote) {
  return (BARRIER == 0 ? machine::sync_block(vote) : machine::sync_named(BARRIER, THREADS, vote)) != 0;
}
inline void sync_warp() { machine::sync_warp(); }
inline i32 warp_any(i32 vote) {
  for (u32 mask = 1; mask < 32; mask *= 2) vote |= machine::shuffle(vote, thread_id() ^ mask);
  return vote;
}
inline u32 shuffle_word(u32 word, i32 lane) { return machine::shuffle(word, lane); }
inline u32 shuffle_word_xor(u32 word, i32 mask) { return machine::shuffle(word, thread_id() ^ mask); }

inline void follow_earlier_launch() { machine::follow_earlier_launch(); }

// ---- Faults.

inline void record_fault(const Launch& launch, u64 fault) {
  __atomic_store_n(launch.stop, launch.number, __ATOMIC_RELAXED);
  __atomic_store_n(launch.report, fault, __ATOMIC_RELAXED);
  __atomic_store_n(launch.alarm, 1, __ATOMIC_RELEASE);
}
template <int BARRIER = 0, int THREADS = 0> bool has_fault(const Launch& launch, u32) {
  if (barrier_any<BARRIER, THREADS>(__atomic_load_n(launch.stop, __ATOMIC_RELAXED) == launch.number)) return true;
  if (!barrier_any<BARRIER, THREADS>(__atomic_load_n(launch.report + 1, __ATOMIC_RELAXED) >= launch.number)) return false;
  record_fault(launch, ~0ull);
  return true;
}

// ---- Memory. A narrow load clears the rest of its word.

template <int BYTES, bool READ_ONLY, Eviction> void load_global(u32* to, const void* from, bool on) {
  if (!on) return;
  to[0] = 0;
  machine::load_global(to, from, BYTES);
}

template <int BYTES, Eviction> void store_global(void* to, const u32* from, bool on) {
  if (on) machine::store_global(to, from, BYTES);
}

template <Eviction> void prefetch_global(const void* from, u32 bytes) { machine::prefetch_global(from, bytes); }

template <int BYTES> void load_shared(u32* to, i32 offset) {
  to[0] = 0;
  machine::load_shared(to, offset, BYTES);
}

template <int BYTES> void store_shared(i32 offset, const u32* from) { machine::store_shared(offset, from, BYTES); }

// ---- Bits and conversions.

inline u32 float_bits(f32 x) { return __builtin_bit_cast(u32, x); }
inline u64 float_bits(f64 x) { return __builtin_bit_cast(u64, x); }
inline f32 bits_float(u32 bits) { return __builtin_bit_cast(f32, bits); }
inline f64 bits_float(u64 bits) { return __builtin_bit_cast(f64, bits); }

inline f32 widen(f16 x) { return machine::widen(x.bits, machine::F16); }

template <class T> u32 narrow_pair(f32 low, f32 high) {
  constexpr machine::Format FORMAT = same<T, f16> ? machine::F16 : machine::BF16;
  return machine::narrow(low, FORMAT) | machine::narrow(high, FORMAT) << 16;
}

template <class T> f32 half_of(u32 pair, int shift) {
  return same<T, f16> ? widen({u16(pair >> shift)}) : __builtin_bit_cast(f32, pair >> shift << 16);
}

#define TK_ON_PAIRS(name, op)                                                                          \
  template <class T> u32 name##_pairs(u32 a, u32 b) {                                                  \
    return narrow_pair<T>(half_of<T>(a, 0) op half_of<T>(b, 0), half_of<T>(a, 16) op half_of<T>(b, 16)); \
  }
TK_ON_PAIRS(add, +)
TK_ON_PAIRS(sub, -)
TK_ON_PAIRS(mul, *)

template <class I, class F> I truncate(F x) {
  if (x != x) machine::fail("undefined behaviour: NaN is truncated to an integer");
  constexpr I MOST = ~0ull >> (64 - 8 * sizeof(I) + (I(-1) < 0)), LEAST = ~MOST;
  return x <= (F)LEAST ? LEAST : x >= (F)MOST ? MOST : (I)x;
}

template <class T> constexpr machine::Operand operand_type() {
  using machine::Operand;
  return same<T, f16> ? Operand::f16 : same<T, bf16> ? Operand::bf16 : same<T, f32> ? Operand::tf32
       : same<T, f8e4m3> ? Operand::e4m3 : same<T, f8e5m2> ? Operand::e5m2 : Operand::i8;
}

// ---- Arithmetic.

template <class F> F float_min(F a, F b) { return b != b || a < b || (a == b && __builtin_signbit(a)) ? a : b; }
template <class F> F float_max(F a, F b) { return b != b || a > b || (a == b && !__builtin_signbit(a)) ? a : b; }
template <class F> F float_minimum(F a, F b) { return a != a ? a : b != b ? b : float_min(a, b); }
template <class F> F float_maximum(F a, F b) { return a != a ? a : b != b ? b : float_max(a, b); }

inline u32 and_or(u32 x, u32 mask, u32 bits) { return (x & mask) | bits; }
inline u32 merge_bits(u32 x, u32 y, u32 mask) { return (x & mask) | (y & ~mask); }
inline u32 funnel_right(u32 low, u32 high, u32 bits) { return ((u64)high << 32 | low) >> bits % 32; }
inline u32 count_ones_64(u64 x) { return __builtin_popcountll(x); }
inline u32 leading_zeros_64(u64 x) { return x ? __builtin_clzll(x) : 64; }
inline u64 reverse_bits_64(u64 x) {
  u64 reversed = 0;
  for (int bit = 0; bit < 64; bit++) reversed |= (x >> bit & 1) << (63 - bit);
  return reversed;
}
inline u64 mul_high_64(u64 a, u64 b) { return (unsigned __int128)a * b >> 64; }
inline i64 mul_high_64(i64 a, i64 b) { return (__int128)a * b >> 64; }

}  // namespace tk
