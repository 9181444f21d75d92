// Operations that a whole warp takes part in: barriers and shuffles.

#include "block.h"

namespace machine {

bool converge(const char* operation, void* operands) {
  Thread& thread = running();
  Warp& warp = running_warp();
  u32 site = call_site();
  if (!warp.arrived) {
    warp.site = site;
    warp.first_arrival = thread.index;
  } else if (warp.site != site) {
    fail("divergent %s: thread %u of the same warp waits elsewhere, at a %s", operation,
         warp.first_arrival, block->threads[warp.first_arrival].waits_at);
  }
  thread.waits_at = operation;
  thread.operands = operands;
  u32 lane = 1u << thread.index % LANES;
  warp.arrived |= lane;
  if (warp.arrived != ALL_LANES) {
    suspend();
    return false;
  }
  warp.arrived = 0;
  warp.runnable = ~lane;
  return true;
}

namespace {

u32 count_votes() {
  u32 votes = 0;
  for (u32 lane = 0; lane < LANES; lane++) votes += operands_of<u32>(lane);
  return votes;
}

void open(Barrier& barrier) {
  for (u32 w = 0; w < block->warps.size(); w++) {
    if (!(barrier.waiting >> w & 1)) continue;
    block->warps[w].clock.join(barrier.clock);
    block->warps[w].runnable = ALL_LANES;
    for (u32 lane = 0; lane < LANES; lane++) {
      *static_cast<u32*>(block->threads[w * LANES + lane].operands) = barrier.votes;
    }
  }
  barrier = Barrier{};
}

u32 arrive(u32 id, u32 threads, bool waits, u32 vote) {
  if (id >= BARRIERS || threads == 0 || threads % LANES) {
    fail("there is no barrier %u of %u threads", id, threads);
  }
  if (!converge("barrier", &vote)) return vote;

  u32 w = running().index / LANES;
  Warp& warp = running_warp();
  Barrier& barrier = block->barriers[id];
  if (!barrier.arrived) {
    barrier.expected = threads;
    barrier.site = warp.site;
    barrier.first_arrival = running().index;
  } else if (barrier.expected != threads || (id == 0 && barrier.site != warp.site)) {
    fail("divergent barrier: thread %u waits at another", barrier.first_arrival);
  }
  warp.clock.of[w]++;
  barrier.clock.join(warp.clock);
  barrier.arrived += LANES;
  barrier.votes += count_votes();
  if (waits) {
    barrier.waiting |= 1u << w;
    warp.runnable = 0;
  }
  if (barrier.arrived == barrier.expected) open(barrier);
  if (waits) suspend();
  return vote;
}

}  // namespace

u32 sync_block(bool predicate) { return arrive(0, block->launch->threads, true, predicate); }
u32 sync_named(u32 barrier, u32 threads, bool predicate) { return arrive(barrier, threads, true, predicate); }
void arrive_named(u32 barrier, u32 threads) { arrive(barrier, threads, false, 0); }

void sync_warp() {
  if (converge("warp barrier", nullptr)) running_warp().clock.of[running().index / LANES]++;
}

void set_registers(u32 count) {
  if (!converge("setmaxnreg", nullptr)) return;
  running_warp().registers = count;
  u32 first = running().index / LANES / 4 * 4;
  for (u32 w = first; w < first + 4; w++) {
    if (w >= block->warps.size()) fail("divergent setmaxnreg: its warpgroup has no warp %u", w);
    u32 other = block->warps[w].registers;
    if (other && other != count) fail("divergent setmaxnreg: warp %u asks for %u", w, other);
  }
}

u32 shuffle(u32 value, u32 source_lane) {
  struct Operands { u32 value, source_lane, result; } mine{value, source_lane % LANES, 0};
  if (converge("shuffle", &mine)) {
    for (u32 lane = 0; lane < LANES; lane++) {
      Operands& of = operands_of<Operands>(lane);
      of.result = operands_of<Operands>(of.source_lane).value;
    }
  }
  return mine.result;
}

}  // namespace machine
