// The host's version of ptx_hopper.cuh.

#define TK_GRID_CONSTANT
#define TK_WGMMA(N)

namespace tk {

// ---- Threads.

inline u32 block_count() { return machine::grid_size().x; }
inline i32 uniform(i32 same_in_all_lanes) { return machine::shuffle(same_in_all_lanes, 0); }
inline i32 warp_id() { return uniform(thread_id() / 32); }
inline bool elect() { return machine::shuffle(thread_id(), 0) == (u32)thread_id(); }
inline u64 add_to_queue(u64* queue, u64 step) { return __atomic_fetch_add(queue, step, __ATOMIC_RELAXED); }
inline void named_barrier(i32 id, i32 threads) { machine::sync_named(id, threads); }
inline void unaligned_barrier(i32 id, i32 threads) { machine::sync_named(id, threads); }
inline void named_arrive(i32 id, i32 threads) { machine::arrive_named(id, threads); }
template <int THREADS> void named_barrier_if(u32 on, i32 id) { if (on) named_barrier(id, THREADS); }
template <int THREADS> void named_arrive_if(u32 on, i32 id) { if (on) named_arrive(id, THREADS); }
template <int COUNT> void shrink_registers() { machine::set_registers(COUNT); }
template <int COUNT> void grow_registers() { machine::set_registers(COUNT); }
inline void async_fence() { machine::async_fence(); }

template <class T> void add_atomically(T* at, T value);
template <int BYTES, class T> void add_global(T* to, const u32* from) {
  if ((u64)to % BYTES != 0) machine::fail("misaligned access: an addition of %d bytes", BYTES);
  T values[BYTES / sizeof(T)];
  __builtin_memcpy(values, from, BYTES);
  for (const T& value : values) add_atomically(to++, value);
}

// ---- Barriers in shared memory.

inline void mbarrier_publish() {}
inline void mbarrier_init(i32 at, u32 count) { machine::mbarrier_init(at, count); }
inline void mbarrier_arrive(i32 at) { machine::mbarrier_arrive(at, 0); }
inline void mbarrier_expect(i32 at, u32 bytes) { machine::mbarrier_arrive(at, bytes); }
inline void mbarrier_expect_copies(i32 at) { machine::mbarrier_expect_copies(at); }
inline void mbarrier_wait(i32 at, u32 parity) { machine::mbarrier_wait(at, parity); }
inline bool mbarrier_test(i32 at, u32 parity) { return machine::mbarrier_test(at, parity); }

// ---- TMA.

struct alignas(64) TensorMap { machine::Geometry geometry; };

inline void prefetch_map(const TensorMap&) {}

template <int RANK> void tma_load(i32 to, const TensorMap& map, i32 barrier, const i32 (&at)[RANK]) {
  machine::tma_load(to, map.geometry, barrier, at, RANK);
}
template <int RANK> void tma_prefetch(const TensorMap& map, const i32 (&at)[RANK]) { machine::tma_prefetch(map.geometry, at, RANK); }
template <bool ADDS, int RANK> void tma_store(const TensorMap& map, i32 from, const i32 (&at)[RANK]) {
  machine::tma_store(map.geometry, from, at, RANK, ADDS);
}
template <int RANK> void tma_store_evict_first(const TensorMap& map, i32 from, const i32 (&at)[RANK]) { tma_store<false>(map, from, at); }
inline void tma_store_commit() { machine::commit_tma_stores(); }
template <int PENDING> void tma_store_wait() { machine::wait_for_tma_stores(PENDING); }

// ---- wgmma.

template <int ROW, int PANEL> u64 describe(i32 offset) {
  constexpr u64 MODE = ROW == 128 ? 1 : ROW == 64 ? 2 : 3;
  return (offset & 0x3ffff) >> 4 | PANEL >> 4 << 16 | (u64)(8 * ROW >> 4) << 32 | MODE << 62;
}
inline u64 displace(u64 descriptor, i32 bytes) { return descriptor >> 32 << 32 | ((u32)descriptor + (bytes >> 4)); }

inline void wgmma_fence() { machine::wgmma_fence(); }
inline void wgmma_commit() { machine::wgmma_commit(); }
template <int PENDING> void wgmma_wait() { machine::wgmma_wait(PENDING); }

inline void pin(f32& x) { x = bits_float(machine::redeem(float_bits(x), true)); }
inline void pin(i32& x) { x = machine::redeem(x, false); }
inline void pin(u32&) {}

template <int N> struct Wgmma {
  template <class T, bool TRANSPOSE_A, bool TRANSPOSE_B, class C> static void shared(C* d, u64 a, u64 b, bool adds) {
    machine::wgmma({operand_type<T>(), N, d, adds, nullptr, a, b, TRANSPOSE_A, TRANSPOSE_B});
  }
  template <class T, bool TRANSPOSE_B, class C> static void registers(C* d, const u32* a, u64 b, bool adds) {
    machine::wgmma({operand_type<T>(), N, d, adds, a, 0, b, false, TRANSPOSE_B});
  }
};

}  // namespace tk
