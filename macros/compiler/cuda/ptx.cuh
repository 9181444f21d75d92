// What every kernel needs of the hardware. Data moves as 32-bit words; a value narrower than a
// word sits in its low bits.

// Generic code compares unsigned numbers with zero, and flags leave variables unused.
#pragma nv_diag_suppress 177, 186, 550

#define TK_UNROLL _Pragma("unroll")
#define TK_ROLLED _Pragma("unroll 1")

// `result` and the operands are asm operands such as "=f"(y) and "r"(x).
#define TK_INLINE_PTX(text, result, ...) asm(text : result : __VA_ARGS__)

extern __shared__ __align__(1024) u8 tk_shared[];

namespace tk {

// ---- Threads. Every thread of the block reaches each barrier, and every lane each shuffle.

TK_FN i32 thread_id() { return threadIdx.x; }
// The same, but nothing that is computed from it can move up past this point.
TK_FN i32 thread_id_here() { i32 id; asm volatile("mov.u32 %0, %%tid.x;" : "=r"(id)); return id; }
template <int AXIS> TK_FN u32 block_id() { return AXIS == 0 ? blockIdx.x : AXIS == 1 ? blockIdx.y : blockIdx.z; }

TK_FN void barrier() { __syncthreads(); }
// Among the whole block, or the THREADS that use a named BARRIER.
template <int BARRIER, int THREADS> TK_FN bool barrier_any(bool vote) {
  if constexpr (BARRIER == 0) return __syncthreads_or(vote);
  u32 any;
  asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; bar.red.or.pred p, %2, %3, p; selp.u32 %0, 1, 0, p; }"
               : "=r"(any) : "r"((u32)vote), "n"(BARRIER), "n"(THREADS) : "memory");
  return any;
}
TK_FN void sync_warp() { __syncwarp(); }
TK_FN i32 warp_any(i32 vote) { return __any_sync(~0u, vote); }
TK_FN u32 shuffle_word(u32 word, i32 lane) { return __shfl_sync(~0u, word, lane); }
TK_FN u32 shuffle_word_xor(u32 word, i32 mask) { return __shfl_xor_sync(~0u, word, mask); }

// From sm_90 a launch may start before the writes of the one before it are seen. This waits for them, and
// no thread touches global memory, or ends, before it. The next launch is released only as the blocks end:
// released sooner, its blocks crowd the multiprocessors that come free first, which costs more than it saves.
TK_FN void follow_earlier_launch() {
  if constexpr (__CUDA_ARCH__ >= 900) asm volatile("griddepcontrol.wait;" ::: "memory");
}

// ---- Faults.

// The atomic keeps this behind a branch: ptxas would predicate plain stores into the hot path.
TK_FN void record_fault(const Launch& launch, u64 fault) {
  atomicExch(launch.stop, launch.number);
  *(volatile u64*)launch.report = fault;
  asm volatile("st.release.sys.u64 [%0], 1;" :: "l"(launch.alarm) : "memory");
}
// A barrier. The host halts a launch that depends on another's fault; its word is across the bus, so loops look
// seldom. All threads look, since a test of the thread would have ptxas treat the whole loop as divergent.
template <int BARRIER = 0, int THREADS = 0> TK_FN bool has_fault(const Launch& launch, u32 iteration) {
  if (barrier_any<BARRIER, THREADS>(*(const volatile u64*)launch.stop == launch.number)) return true;
  if (iteration % 65536 != 0 || !barrier_any<BARRIER, THREADS>(*(const volatile u64*)(launch.report + 1) >= launch.number)) return false;
  record_fault(launch, ~0ull);
  return true;
}

// ---- Global memory: 1, 2, 4, 8 or 16 bytes, aligned to that size. Nothing happens unless `on`.

#define TK_IF(operand) "{ .reg .pred p; setp.ne.u32 p, " operand ", 0; "

template <Eviction EVICT> TK_FN u64 cache_policy() {
  u64 policy = 0;
  if constexpr (EVICT == evict_first) asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  if constexpr (EVICT == evict_last) asm("createpolicy.fractional.L2::evict_last.b64 %0, 1.0;" : "=l"(policy));
  return policy;
}

// `hint` is given the number of the policy's operand.
#define TK_PLAIN(operand) ""
#define TK_HINTED(operand) ", " operand

#define TK_LOAD(op, hint)                                                                         \
  if constexpr (BYTES == 16)                                                                      \
    asm volatile(TK_IF("%5") "@p " op ".v4.b32 {%0, %1, %2, %3}, [%4]" hint("%6") "; }"           \
                 : "+r"(to[0]), "+r"(to[1]), "+r"(to[2]), "+r"(to[3]) : "l"(from), "r"((u32)on), "l"(policy)); \
  else if constexpr (BYTES == 8)                                                                  \
    asm volatile(TK_IF("%3") "@p " op ".v2.b32 {%0, %1}, [%2]" hint("%4") "; }"                   \
                 : "+r"(to[0]), "+r"(to[1]) : "l"(from), "r"((u32)on), "l"(policy));              \
  else                                                                                            \
    asm volatile(TK_IF("%2") "@p " op ".u%4 %0, [%1]" hint("%3") "; }"                            \
                 : "+r"(to[0]) : "l"(from), "r"((u32)on), "l"(policy), "n"(8 * BYTES))

// READ_ONLY promises that this launch does not write the memory. Where the one before it still may,
// that is too little for `.nc`, which ptxas moves across `follow_earlier_launch`.
template <int BYTES, bool READ_ONLY, Eviction EVICT> TK_FN void load_global(u32* to, const void* from, bool on) {
  const u64 policy = cache_policy<EVICT>();
  if constexpr (READ_ONLY && EVICT == evict_normal && __CUDA_ARCH__ < 900) { TK_LOAD("ld.global.nc", TK_PLAIN); }
  else if constexpr (EVICT == evict_normal) { TK_LOAD("ld.global", TK_PLAIN); }
  else if constexpr (EVICT == evict_first) { TK_LOAD("ld.global.L1::evict_first.L2::cache_hint", TK_HINTED); }
  else { TK_LOAD("ld.global.L1::evict_last.L2::cache_hint", TK_HINTED); }
}

#define TK_STORE(op, hint)                                                                        \
  if constexpr (BYTES == 16)                                                                      \
    asm volatile(TK_IF("%5") "@p " op ".v4.b32 [%4], {%0, %1, %2, %3}" hint("%6") "; }"           \
                 :: "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3]), "l"(to), "r"((u32)on), "l"(policy)); \
  else if constexpr (BYTES == 8)                                                                  \
    asm volatile(TK_IF("%3") "@p " op ".v2.b32 [%2], {%0, %1}" hint("%4") "; }"                   \
                 :: "r"(from[0]), "r"(from[1]), "l"(to), "r"((u32)on), "l"(policy));              \
  else                                                                                            \
    asm volatile(TK_IF("%2") "@p " op ".u%4 [%1], %0" hint("%3") "; }"                            \
                 :: "r"(from[0]), "l"(to), "r"((u32)on), "l"(policy), "n"(8 * BYTES))

template <int BYTES, Eviction EVICT> TK_FN void store_global(void* to, const u32* from, bool on) {
  const u64 policy = cache_policy<EVICT>();
  if constexpr (EVICT == evict_normal) { TK_STORE("st.global", TK_PLAIN); }
  else if constexpr (EVICT == evict_first) { TK_STORE("st.global.L1::evict_first.L2::cache_hint", TK_HINTED); }
  else { TK_STORE("st.global.L1::evict_last.L2::cache_hint", TK_HINTED); }
}

// A hint, from sm_90, to fetch whole aligned vectors into L2.
template <Eviction EVICT> TK_FN void prefetch_global(const void* from, u32 bytes) {
  if constexpr (__CUDA_ARCH__ < 900) return;
  else if constexpr (EVICT == evict_normal) asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" :: "l"(from), "r"(bytes));
  else asm volatile("cp.async.bulk.prefetch.L2.global.L2::cache_hint [%0], %1, %2;" :: "l"(from), "r"(bytes), "l"(cache_policy<EVICT>()));
}

// ---- Shared memory, by byte offset; sizes and alignment as above.

template <int BYTES> TK_FN void load_shared(u32* to, i32 offset) {
  const u8* from = tk_shared + offset;
  if constexpr (BYTES == 16) { const uint4 v = *(const uint4*)from; to[0] = v.x; to[1] = v.y; to[2] = v.z; to[3] = v.w; }
  else if constexpr (BYTES == 8) { const uint2 v = *(const uint2*)from; to[0] = v.x; to[1] = v.y; }
  else to[0] = BYTES == 4 ? *(const u32*)from : BYTES == 2 ? *(const u16*)from : *from;
}

template <int BYTES> TK_FN void store_shared(i32 offset, const u32* from) {
  u8* to = tk_shared + offset;
  if constexpr (BYTES == 16) *(uint4*)to = uint4{from[0], from[1], from[2], from[3]};
  else if constexpr (BYTES == 8) *(uint2*)to = uint2{from[0], from[1]};
  else if constexpr (BYTES == 4) *(u32*)to = from[0];
  else if constexpr (BYTES == 2) *(u16*)to = from[0];
  else *to = from[0];
}

// ---- Bits and conversions. Floats round to nearest even.

TK_FN u32 float_bits(f32 x) { return __float_as_uint(x); }
TK_FN u64 float_bits(f64 x) { return __double_as_longlong(x); }
TK_FN f32 bits_float(u32 bits) { return __uint_as_float(bits); }
TK_FN f64 bits_float(u64 bits) { return __longlong_as_double(bits); }

TK_FN f32 widen(f16 x) { f32 y; asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x.bits)); return y; }

// Rounds two floats to the `f16` or `bf16` halves of a word.
template <class T> TK_FN u32 narrow_pair(f32 low, f32 high) {
  u32 pair;
  if constexpr (same<T, f16>) asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  else asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

// On two halves in a word. Each rounds as it would from `f32`, and none is fused with another.
// Before sm_90, `bf16` has only a multiply-add, to which −0 adds nothing.
#define TK_ON_PAIRS(name, ...)                                                                              \
  template <class T> TK_FN u32 name##_pairs(u32 a, u32 b) {                                                       \
    u32 y;                                                                                                        \
    if constexpr (same<T, f16>) asm(#name ".rn.f16x2 %0, %1, %2;" : "=r"(y) : "r"(a), "r"(b));                    \
    else if constexpr (__CUDA_ARCH__ >= 900) asm(#name ".rn.bf16x2 %0, %1, %2;" : "=r"(y) : "r"(a), "r"(b));      \
    else asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(y) : __VA_ARGS__);                                                 \
    return y;                                                                                                     \
  }
TK_ON_PAIRS(add, "r"(a), "r"(0x3f803f80), "r"(b))
TK_ON_PAIRS(sub, "r"(b), "r"(0xbf80bf80), "r"(a))
TK_ON_PAIRS(mul, "r"(a), "r"(b), "r"(0x80008000))

// Truncates an `f32` or `f64` that is not NaN to a 32- or 64-bit integer, saturating.
template <class I, class F> TK_FN I truncate(F x) {
  constexpr bool SINGLE = same<F, f32>;
  if constexpr (same<I, i32>) return SINGLE ? __float2int_rz(x) : __double2int_rz(x);
  else if constexpr (same<I, u32>) return SINGLE ? __float2uint_rz(x) : __double2uint_rz(x);
  else if constexpr (same<I, i64>) return SINGLE ? __float2ll_rz(x) : __double2ll_rz(x);
  else return SINGLE ? __float2ull_rz(x) : __double2ull_rz(x);
}

// ---- Arithmetic that C lacks, or defines more loosely.

// These skip NaN, and put -0 below 0.
TK_FN f32 float_min(f32 a, f32 b) { f32 y; asm("min.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b)); return y; }
TK_FN f32 float_max(f32 a, f32 b) { f32 y; asm("max.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b)); return y; }
TK_FN f64 float_min(f64 a, f64 b) { f64 y; asm("min.f64 %0, %1, %2;" : "=d"(y) : "d"(a), "d"(b)); return y; }
TK_FN f64 float_max(f64 a, f64 b) { f64 y; asm("max.f64 %0, %1, %2;" : "=d"(y) : "d"(a), "d"(b)); return y; }

// These keep NaN. The instruction has no such form for `f64`.
TK_FN f32 float_minimum(f32 a, f32 b) { f32 y; asm("min.NaN.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b)); return y; }
TK_FN f32 float_maximum(f32 a, f32 b) { f32 y; asm("max.NaN.f32 %0, %1, %2;" : "=f"(y) : "f"(a), "f"(b)); return y; }
TK_FN f64 float_minimum(f64 a, f64 b) { return a != a ? a : b != b ? b : float_min(a, b); }
TK_FN f64 float_maximum(f64 a, f64 b) { return a != a ? a : b != b ? b : float_max(a, b); }

// `x & mask | bits`, of which ptxas makes two instructions if both are constants.
TK_FN u32 and_or(u32 x, u32 mask, u32 bits) { u32 y; asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(y) : "r"(x), "r"(mask), "r"(bits)); return y; }
// The same for `x & mask | y & ~mask`.
TK_FN u32 merge_bits(u32 x, u32 y, u32 mask) { u32 z; asm("lop3.b32 %0, %1, %2, %3, 0xe4;" : "=r"(z) : "r"(x), "r"(y), "r"(mask)); return z; }

// The low word of `high` and `low` together, shifted right by `bits` modulo 32.
TK_FN u32 funnel_right(u32 low, u32 high, u32 bits) { return __funnelshift_r(low, high, bits); }

TK_FN u32 count_ones_64(u64 x) { return __popcll(x); }
TK_FN u32 leading_zeros_64(u64 x) { return __clzll(x); }
TK_FN u64 reverse_bits_64(u64 x) { return __brevll(x); }
TK_FN u64 mul_high_64(u64 a, u64 b) { return __umul64hi(a, b); }
TK_FN i64 mul_high_64(i64 a, i64 b) { return __mul64hi(a, b); }

}  // namespace tk
