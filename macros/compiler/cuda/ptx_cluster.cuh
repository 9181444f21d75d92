// The instructions by which the two blocks of a cluster reach one another. A kernel that was
// launched without clusters is in one of a single block, and must use only `cluster_size`.

namespace tk {

TK_FN u32 cluster_size() { u32 size; asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(size)); return size; }
TK_FN u32 cluster_rank() { u32 rank; asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank)); return rank; }

// Whole warps wait for every thread of both blocks that has not ended. It orders only what
// `mbarrier_publish` has published.
TK_FN void cluster_barrier() { asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory"); }

// Writes 16 bytes to the other block's shared memory, and counts them on its barrier.
TK_FN void post(i32 to, i32 barrier, const u32 (&words)[4]) {
  asm volatile("{ .reg .b32 to, barrier; mapa.shared::cluster.u32 to, %0, %2; mapa.shared::cluster.u32 barrier, %1, %2;"
               "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [to], {%3, %4, %5, %6}, [barrier]; }"
               :: "r"(shared_address(to)), "r"(shared_address(barrier)), "r"(cluster_rank() ^ 1),
                  "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]) : "memory");
}

// A `tma_load` in each block, for one read of the tensor.
template <int RANK> TK_FN void tma_load_multicast(i32 to, const TensorMap& map, i32 barrier, const i32 (&at)[RANK]) {
#define TK_TMA_MULTICAST(rank, coordinates, ...)                                                                       \
  asm volatile("cp.async.bulk.tensor." rank ".shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster" \
               " [%0], [%1, {" coordinates "}], [%2], 3;"                                                             \
               :: "r"(shared_address(to)), "l"(&map), "r"(shared_address(barrier)), __VA_ARGS__ : "memory")
  TK_BY_RANK(TK_TMA_MULTICAST);
}

}  // namespace tk
