// The instructions of sm_90a. Shared memory is named by byte offset, and starts on 1,024 bytes.

#define TK_GRID_CONSTANT __grid_constant__

namespace tk {

// ---- Threads.

TK_FN u32 block_count() { return gridDim.x; }

// The shuffle tells ptxas that all lanes agree, so what follows from it can be in uniform registers.
TK_FN i32 uniform(i32 same_in_all_lanes) { return __shfl_sync(~0u, same_in_all_lanes, 0); }
TK_FN i32 warp_id() { return uniform(thread_id() / 32); }

// True in the first lane of a warp that is all here.
TK_FN bool elect() {
  u32 chosen;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(chosen));
  return chosen;
}

// Gives the old value of a launch's queue.
TK_FN u64 add_to_queue(u64* queue, u64 step) { return atomicAdd(queue, step); }

// `threads` counts those that wait and those that only arrive.
TK_FN void named_barrier(i32 id, i32 threads) { asm volatile("bar.sync %0, %1;" :: "r"(id), "r"(threads) : "memory"); }
// The same for warps that come to it from different places.
TK_FN void unaligned_barrier(i32 id, i32 threads) { asm volatile("barrier.sync %0, %1;" :: "r"(id), "r"(threads) : "memory"); }
TK_FN void named_arrive(i32 id, i32 threads) { asm volatile("bar.arrive %0, %1;" :: "r"(id), "r"(threads) : "memory"); }
// The same under a predicate, since a branch or a count in a register would slow a loop.
template <int THREADS> TK_FN void named_barrier_if(u32 on, i32 id) {
  asm volatile(TK_IF("%0") "@p bar.sync %1, %2; }" :: "r"(on), "r"(id), "n"(THREADS) : "memory");
}
template <int THREADS> TK_FN void named_arrive_if(u32 on, i32 id) {
  asm volatile(TK_IF("%0") "@p bar.arrive %1, %2; }" :: "r"(on), "r"(id), "n"(THREADS) : "memory");
}

// A whole warpgroup gives up registers, or waits to take them.
template <int COUNT> TK_FN void shrink_registers() { asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" :: "n"(COUNT)); }
template <int COUNT> TK_FN void grow_registers() { asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" :: "n"(COUNT)); }

// Goes between a thread's own accesses to shared memory and the barrier after which TMA or `wgmma`
// reads what it wrote, or TMA overwrites what it read.
TK_FN void async_fence() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// A relaxed atomic addition of each float in 4, 8 or 16 aligned bytes of global memory.
template <int BYTES, class T> TK_FN void add_global(T* to, const u32* from) {
#define TK_ADD(mode, type)                                                                                              \
  if constexpr (BYTES == 16)                                                                                            \
    asm volatile("red.relaxed.gpu.global.add" mode ".v4." type " [%0], {%1, %2, %3, %4};"                                \
                 :: "l"(to), "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3]) : "memory");                        \
  else if constexpr (BYTES == 8)                                                                                        \
    asm volatile("red.relaxed.gpu.global.add" mode ".v2." type " [%0], {%1, %2};" :: "l"(to), "r"(from[0]), "r"(from[1]) : "memory"); \
  else asm volatile("red.relaxed.gpu.global.add" mode "." type " [%0], %1;" :: "l"(to), "r"(from[0]) : "memory")
  if constexpr (same<T, f32>) { TK_ADD("", "f32"); }
  else if constexpr (same<T, f16>) { TK_ADD(".noftz", "f16x2"); }
  else { TK_ADD(".noftz", "bf16x2"); }
}

// ---- mbarriers, each in 8 bytes of shared memory. A phase ends when `count` threads have arrived and all
// the bytes that they expect have landed.

TK_FN void mbarrier_init(i32 at, u32 count) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" :: "r"(shared_address(at)), "r"(count) : "memory");
}
// After the last `mbarrier_init`, and before the barrier that shows them to other threads.
TK_FN void mbarrier_publish() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }
TK_FN void mbarrier_arrive(i32 at) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(shared_address(at)) : "memory");
}
TK_FN void mbarrier_expect(i32 at, u32 bytes) {  // and arrive
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" :: "r"(shared_address(at)), "r"(bytes) : "memory");
}
// Keeps the phase from ending until this thread's copies so far have landed.
TK_FN void mbarrier_expect_copies(i32 at) {
  asm volatile("cp.async.mbarrier.arrive.shared::cta.b64 [%0];" :: "r"(shared_address(at)) : "memory");
}
// Waits until the current phase's parity is not `parity`. The first phase's is 0.
TK_FN void mbarrier_wait(i32 at, u32 parity) {
  u32 done;
  do {
    asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                 : "=r"(done) : "r"(shared_address(at)), "r"(parity) : "memory");
  } while (!done);
}
// Whether that wait would end at once. If so, this does all that it would.
TK_FN bool mbarrier_test(i32 at, u32 parity) {
  u32 done;
  asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
               : "=r"(done) : "r"(shared_address(at)), "r"(parity) : "memory");
  return done;
}

// ---- TMA. One thread starts each copy. Coordinates are in the order of the map's axes.

struct alignas(64) TensorMap { u64 opaque[16]; };

TK_FN void prefetch_map(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" :: "l"(&map)); }

#define TK_BY_RANK(COPY)                                                                                  \
  if constexpr (RANK == 2) COPY("2d", "%3, %4", "r"(at[0]), "r"(at[1]));                                  \
  else if constexpr (RANK == 3) COPY("3d", "%3, %4, %5", "r"(at[0]), "r"(at[1]), "r"(at[2]));             \
  else if constexpr (RANK == 4) COPY("4d", "%3, %4, %5, %6", "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3])); \
  else COPY("5d", "%3, %4, %5, %6, %7", "r"(at[0]), "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]))

// Elements outside the tensor are zero, and their bytes count towards the barrier too.
template <int RANK> TK_FN void tma_load(i32 to, const TensorMap& map, i32 barrier, const i32 (&at)[RANK]) {
#define TK_TMA_LOAD(rank, coordinates, ...)                                                                \
  asm volatile("cp.async.bulk.tensor." rank ".shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {" coordinates "}], [%2];" \
               :: "r"(shared_address(to)), "l"(&map), "r"(shared_address(barrier)), __VA_ARGS__ : "memory")
  TK_BY_RANK(TK_TMA_LOAD);
}

template <int RANK> TK_FN void tma_prefetch(const TensorMap& map, const i32 (&at)[RANK]) {
#define TK_TMA_PREFETCH(rank, coordinates, ...)                                        \
  asm volatile("cp.async.bulk.prefetch.tensor." rank ".L2.global [%1, {" coordinates "}];" :: "n"(0), "l"(&map), "n"(0), __VA_ARGS__)
  TK_BY_RANK(TK_TMA_PREFETCH);
}

// Clips at the tensor's edges, but a row only to the next 16 bytes. No coordinate is negative.
// With ADDS it is a relaxed atomic addition of each element, in the map's type.
template <bool ADDS, int RANK> TK_FN void tma_store(const TensorMap& map, i32 from, const i32 (&at)[RANK]) {
#define TK_TMA_WRITE(instruction, coordinates, ...) \
  asm volatile(instruction ".bulk_group [%1, {" coordinates "}], [%0];" :: "r"(shared_address(from)), "l"(&map), "n"(0), __VA_ARGS__ : "memory")
#define TK_TMA_STORE(rank, ...) TK_TMA_WRITE("cp.async.bulk.tensor." rank ".global.shared::cta", __VA_ARGS__)
#define TK_TMA_ADD(rank, ...) TK_TMA_WRITE("cp.reduce.async.bulk.tensor." rank ".global.shared::cta.add", __VA_ARGS__)
  if constexpr (ADDS) { TK_BY_RANK(TK_TMA_ADD); } else { TK_BY_RANK(TK_TMA_STORE); }
}

// A store whose lines are the first to leave L2.
template <int RANK> TK_FN void tma_store_evict_first(const TensorMap& map, i32 from, const i32 (&at)[RANK]) {
#define TK_TMA_STREAM(rank, coordinates, ...)                                                                             \
  asm volatile("cp.async.bulk.tensor." rank ".global.shared::cta.bulk_group.L2::cache_hint [%1, {" coordinates "}], [%0], %2;" \
               :: "r"(shared_address(from)), "l"(&map), "l"(cache_policy<evict_first>()), __VA_ARGS__ : "memory")
  TK_BY_RANK(TK_TMA_STREAM);
}

// Closes this thread's group of stores, which may be empty.
TK_FN void tma_store_commit() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }
// Waits until all but this thread's newest PENDING groups have read their source.
template <int PENDING> TK_FN void tma_store_wait() { asm volatile("cp.async.bulk.wait_group.read %0;" :: "n"(PENDING) : "memory"); }

// ---- wgmma: D[64 x N] (+)= A[64 x K] B[K x N] by four warps, where K elements of T take 32 bytes.
// Warp w has rows 16 w on. Each four of `d` are an `mma` fragment, 8 columns after the last.

// A matrix at `offset` whose rows of ROW bytes (32, 64 or 128) are swizzled. Eight rows on is
// 8 ROW bytes further. If rows run along M or N, the next ROW bytes of a row are PANEL bytes further.
template <int ROW, int PANEL> TK_FN u64 describe(i32 offset) {
  constexpr u64 MODE = ROW == 128 ? 1 : ROW == 64 ? 2 : 3;
  const u32 start = (shared_address(0) & 0x3ffff) >> 4 | PANEL >> 4 << 16;
  return (start + ((u32)offset >> 4)) | (u64)(8 * ROW >> 4) << 32 | MODE << 62;
}
TK_FN u64 displace(u64 descriptor, i32 bytes) { return descriptor >> 32 << 32 | ((u32)descriptor + (bytes >> 4)); }

// In this order: fence, wgmmas, commit, wait. Their registers are not touched until the wait.
TK_FN void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
TK_FN void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int PENDING> TK_FN void wgmma_wait() { asm volatile("wgmma.wait_group.sync.aligned %0;" :: "n"(PENDING) : "memory"); }

// No instruction: keeps the compiler from moving a register's writes or reads past a fence or a wait.
TK_FN void pin(f32& x) { asm volatile("" : "+f"(x) :: "memory"); }
TK_FN void pin(i32& x) { asm volatile("" : "+r"(x) :: "memory"); }
TK_FN void pin(u32& x) { asm volatile("" : "+r"(x) :: "memory"); }

// `Wgmma<N>::shared` takes A by descriptor, and `Wgmma<N>::registers` as an `mma` fragment.
// TRANSPOSE_A and TRANSPOSE_B say that rows run along M or N, which only 16-bit types allow.
// A kernel defines the widths that it uses, by TK_WGMMA(N).
template <int N> struct Wgmma;

#define TK_D4(c, i) c(d[i]), c(d[i + 1]), c(d[i + 2]), c(d[i + 3])
#define TK_D8(c, i) TK_D4(c, i), TK_D4(c, i + 4)
#define TK_D16(c, i) TK_D8(c, i), TK_D8(c, i + 8)
#define TK_D32(c, i) TK_D16(c, i), TK_D16(c, i + 16)
#define TK_D64(c, i) TK_D32(c, i), TK_D32(c, i + 32)
#define TK_D128(c, i) TK_D64(c, i), TK_D64(c, i + 64)
#define TK_TEN(tens) ",%" #tens "0,%" #tens "1,%" #tens "2,%" #tens "3,%" #tens "4,%" #tens "5,%" #tens "6,%" #tens "7,%" #tens "8,%" #tens "9"
#define TK_R4 "%0,%1,%2,%3"
#define TK_R8 TK_R4 ",%4,%5,%6,%7"
#define TK_R16 TK_R8 ",%8,%9,%10,%11,%12,%13,%14,%15"
#define TK_R30 TK_R8 ",%8,%9" TK_TEN(1) TK_TEN(2)
#define TK_R32 TK_R30 ",%30,%31"
#define TK_R60 TK_R30 TK_TEN(3) TK_TEN(4) TK_TEN(5)
#define TK_R64 TK_R60 ",%60,%61,%62,%63"
#define TK_R128 TK_R60 TK_TEN(6) TK_TEN(7) TK_TEN(8) TK_TEN(9) TK_TEN(10) TK_TEN(11) ",%120,%121,%122,%123,%124,%125,%126,%127"

#define TK_WGMMA_ASM(N, COUNT, form, reg, a, b, add, tail, ...)                                                        \
  asm volatile(TK_IF(add) "wgmma.mma_async.sync.aligned.m64n" #N form " {" TK_R##COUNT "}, " a ", " b ", p" tail "; }" \
               : TK_D##COUNT(reg, 0) : __VA_ARGS__)

#define TK_WGMMA_BY_TYPE(N, COUNT, a, b, add, transposes, ...)                                                                        \
  if constexpr (same<T, f16>) TK_WGMMA_ASM(N, COUNT, "k16.f32.f16.f16", "+f", a, b, add, ", 1, 1, " transposes, __VA_ARGS__);         \
  else if constexpr (same<T, bf16>) TK_WGMMA_ASM(N, COUNT, "k16.f32.bf16.bf16", "+f", a, b, add, ", 1, 1, " transposes, __VA_ARGS__); \
  else if constexpr (same<T, f32>) TK_WGMMA_ASM(N, COUNT, "k8.f32.tf32.tf32", "+f", a, b, add, ", 1, 1", __VA_ARGS__);                \
  else if constexpr (same<T, f8e4m3>) TK_WGMMA_ASM(N, COUNT, "k32.f32.e4m3.e4m3", "+f", a, b, add, ", 1, 1", __VA_ARGS__);            \
  else if constexpr (same<T, f8e5m2>) TK_WGMMA_ASM(N, COUNT, "k32.f32.e5m2.e5m2", "+f", a, b, add, ", 1, 1", __VA_ARGS__);            \
  else TK_WGMMA_ASM(N, COUNT, "k32.s32.s8.s8", "+r", a, b, add, "", __VA_ARGS__)

// `i0` to `i6` are the numbers of the operands that follow the COUNT accumulators.
#define TK_WGMMA_WIDTH(N, COUNT, i0, i1, i2, i3, i4, i5, i6)                                                                  \
  template <> struct tk::Wgmma<N> {                                                                                           \
    template <class T, bool TRANSPOSE_A, bool TRANSPOSE_B, class C> static TK_FN void shared(C* d, u64 a, u64 b, bool adds) { \
      TK_WGMMA_BY_TYPE(N, COUNT, "%" #i0, "%" #i1, "%" #i2, "%" #i3 ", %" #i4,                                                \
                       "l"(a), "l"(b), "r"((u32)adds), "n"((int)TRANSPOSE_A), "n"((int)TRANSPOSE_B));                         \
    }                                                                                                                         \
    template <class T, bool TRANSPOSE_B, class C> static TK_FN void registers(C* d, const u32* a, u64 b, bool adds) {         \
      TK_WGMMA_BY_TYPE(N, COUNT, "{%" #i0 ",%" #i1 ",%" #i2 ",%" #i3 "}", "%" #i4, "%" #i5, "%" #i6,                          \
                       "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"((u32)adds), "n"((int)TRANSPOSE_B));            \
    }                                                                                                                         \
  };
#define TK_WGMMA_8 TK_WGMMA_WIDTH(8, 4, 4, 5, 6, 7, 8, 9, 10)
#define TK_WGMMA_16 TK_WGMMA_WIDTH(16, 8, 8, 9, 10, 11, 12, 13, 14)
#define TK_WGMMA_32 TK_WGMMA_WIDTH(32, 16, 16, 17, 18, 19, 20, 21, 22)
#define TK_WGMMA_64 TK_WGMMA_WIDTH(64, 32, 32, 33, 34, 35, 36, 37, 38)
#define TK_WGMMA_128 TK_WGMMA_WIDTH(128, 64, 64, 65, 66, 67, 68, 69, 70)
#define TK_WGMMA_256 TK_WGMMA_WIDTH(256, 128, 128, 129, 130, 131, 132, 133, 134)
#define TK_WGMMA(N) TK_WGMMA_##N

}  // namespace tk
