// Barriers in shared memory. The loads that one counts land only when a thread waits for them.

#include <cstdio>
#include <utility>

#include "block.h"

namespace machine {
namespace {

// Shared memory holds this plus the barrier's number, so the usual checks cover its lifetime.
constexpr u64 TAG = 0x6d62617272690000;

u32 number_at(u32 at) {
  u64 word;
  load_shared(&word, at, sizeof word);
  if (word - TAG >= block->mbarriers.size()) fail("there is no mbarrier at shared address %u", at);
  return word - TAG;
}

void wake_waiters(Mbarrier& mbarrier) {
  for (u32 t : mbarrier.waiting_threads) block->warps[t / LANES].runnable |= 1u << t % LANES;
  mbarrier.waiting_threads.clear();
}

// A lane speaks for all that its warp has done so far. If it speaks too soon, an order in which
// it runs first shows the race.
void signal(Mbarrier& mbarrier) {
  Clock& clock = running_warp().clock;
  clock.of[running().index / LANES]++;
  mbarrier.gathering.join(clock);
  wake_waiters(mbarrier);
}

void end_phase_if_done(Mbarrier& mbarrier) {
  if (mbarrier.missing_arrivals || mbarrier.missing_bytes || mbarrier.missing_copies) return;
  mbarrier.missing_arrivals = mbarrier.count;
  mbarrier.parity ^= 1;
  mbarrier.released = mbarrier.gathering;
  wake_waiters(mbarrier);
}

void land_oldest(Mbarrier& mbarrier, u32 agent) {
  u32& next_time = mbarrier.gathering.of[agent];
  mbarrier.missing_bytes -= mbarrier.loads.front()({next_time++, u16(agent * LANES), 0});
  mbarrier.loads.pop_front();
  if (mbarrier.missing_bytes < 0) {
    fail("an mbarrier gets %d more bytes than it expects", -mbarrier.missing_bytes);
  }
  end_phase_if_done(mbarrier);
}

}  // namespace

void mbarrier_init(u32 at, u32 count) {
  u32 number = block->mbarriers.size();
  if (number == MAX_MBARRIERS) fail("the emulator has only %u mbarriers", MAX_MBARRIERS);
  if (count == 0 || count >> 20) fail("an mbarrier cannot count to %u", count);
  u64 word = TAG + number;
  store_shared(at, &word, sizeof word);
  Mbarrier& mbarrier = block->mbarriers.emplace_back();
  mbarrier.count = mbarrier.missing_arrivals = count;
  mbarrier.gathering.of[FIRST_LOADER + number] = 1;
}

void mbarrier_arrive(u32 at, u32 expected_bytes) {
  Mbarrier& mbarrier = block->mbarriers[number_at(at)];
  if (!mbarrier.missing_arrivals) fail("too many arrivals at the mbarrier at %u", at);
  mbarrier.missing_arrivals--;
  mbarrier.missing_bytes += expected_bytes;
  signal(mbarrier);
  end_phase_if_done(mbarrier);
}

void await_load(u32 at, Landing landing) {
  Mbarrier& mbarrier = block->mbarriers[number_at(at)];
  mbarrier.loads.push_back(landing);
  signal(mbarrier);
}

void mbarrier_expect_copies(u32 at) {
  Mbarrier& mbarrier = block->mbarriers[number_at(at)];
  Thread& thread = running();
  Access by{running_warp().clock.of[thread.index / LANES], u16(thread.index), false};
  mbarrier.missing_copies++;
  thread.expected_copies.push_back([copies = std::exchange(thread.copies, {}), by, fences = thread.async_fences] {
    for (const Copy& copy : copies) land_copy(copy, by, fences);
  });
  // The phase also waits for the copies that other mbarriers expect already.
  await_load(at, [&mbarrier, &all = thread.expected_copies, end = thread.expected_copies.size()](Access) {
    size_t first = end;
    while (first > 0 && all[first - 1]) first--;
    for (; first < end; first++) std::exchange(all[first], nullptr)();
    mbarrier.missing_copies--;
    return 0;
  });
}

void mbarrier_wait(u32 at, u32 parity) {
  u32 number = number_at(at);
  Mbarrier& mbarrier = block->mbarriers[number];
  while (mbarrier.parity == parity) {
    if (!mbarrier.missing_arrivals && !mbarrier.loads.empty()) {
      land_oldest(mbarrier, FIRST_LOADER + number);
    } else {
      char what[40];
      snprintf(what, sizeof what, "mbarrier %u, parity %u", at, parity);
      running().waits_at = what;
      mbarrier.waiting_threads.push_back(running().index);
      suspend();
    }
  }
  running_warp().clock.join(mbarrier.released);
}

// It lands nothing, so it succeeds only where another thread has waited.
bool mbarrier_test(u32 at, u32 parity) {
  const Mbarrier& mbarrier = block->mbarriers[number_at(at)];
  if (mbarrier.parity == parity) return false;
  running_warp().clock.join(mbarrier.released);
  return true;
}

}  // namespace machine
