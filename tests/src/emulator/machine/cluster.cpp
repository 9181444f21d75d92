// What one block of a pair does to the other.

#include <algorithm>
#include <array>

#include "block.h"

namespace machine {
namespace {

// Clocks do not span blocks, so the thread with the same index there stands in for this one. That
// knows no more than it has waited for, so an order in which it lags shows an access that is early.
template <class Act> void in_partner(Act act) {
  Block *own = block, *other = block->partner;
  if (!other) fail("the block has no other in its cluster");
  auto has_exited = [](const Thread& thread) { return thread.exited; };
  if (std::all_of(other->threads.begin(), other->threads.end(), has_exited)) {
    fail("the other block of the cluster has exited");
  }
  other->running = &other->threads[running().index];
  block = other;
  act();
  block = own;
}

}  // namespace

u32 cluster_size() { return block->launch->cluster_size; }

void sync_cluster() {
  if (!converge("cluster barrier", nullptr)) return;
  Warp& warp = running_warp();
  warp.runnable = 0;
  warp.waits_for_cluster = true;
  suspend();
}

bool open_cluster_barrier(std::vector<Block>& cluster) {
  bool is_awaited = false;
  for (const Block& member : cluster) {
    for (const Thread& thread : member.threads) {
      if (!thread.exited && !member.warps[thread.index / LANES].waits_for_cluster) return false;
      is_awaited |= !thread.exited;
    }
  }
  for (Block& member : cluster) {
    for (Warp& warp : member.warps) {
      if (warp.waits_for_cluster) warp.runnable = ALL_LANES;
      warp.waits_for_cluster = false;
    }
  }
  return is_awaited;
}

void post(u32 to, u32 mbarrier, const u32* words) {
  std::array<u8, CHUNK> message;
  memcpy(message.data(), words, CHUNK);
  in_partner([&] {
    reserve_shared(to, CHUNK);
    await_load(mbarrier, [=](Access by) { return land_in_shared(to, &message, CHUNK, by), CHUNK; });
  });
}

void tma_load_multicast(u32 to, const Geometry& map, u32 mbarrier, const int* origin, u32 rank) {
  tma_load(to, map, mbarrier, origin, rank);
  in_partner([&] { tma_load(to, map, mbarrier, origin, rank); });
}

}  // namespace machine
