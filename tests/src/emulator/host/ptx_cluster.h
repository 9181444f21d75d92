// The host's version of ptx_cluster.cuh.

namespace tk {

inline u32 cluster_size() { return machine::cluster_size(); }
inline u32 cluster_rank() { return machine::block_index().x % cluster_size(); }
inline void cluster_barrier() { machine::sync_cluster(); }
inline void post(i32 to, i32 barrier, const u32 (&words)[4]) { machine::post(to, barrier, words); }

template <int RANK> void tma_load_multicast(i32 to, const TensorMap& map, i32 barrier, const i32 (&at)[RANK]) {
  machine::tma_load_multicast(to, map.geometry, barrier, at, RANK);
}

}  // namespace tk
