// Runs a grid: cluster after cluster, and in each block one warp until it can go no further.

#include <dlfcn.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>
#include <string>

#include "block.h"
#include "fiber.h"

namespace machine {

thread_local Block* block;
static thread_local void* scheduler_stack_pointer;

u32 thread_index() { return running().index; }
Dim3 block_index() { return block->index; }
Dim3 grid_size() { return block->launch->grid; }

void suspend() { switch_stack(&running().stack_pointer, scheduler_stack_pointer); }

namespace {

bool has_failed() { return block->failure->message[0]; }

// Calls `visit` with each return address of the running thread, innermost first.
template <class Visit> __attribute__((always_inline)) inline void walk_stack(Visit visit) {
  struct Frame { const Frame* caller; const char* return_address; };
  auto* frame = static_cast<const Frame*>(__builtin_frame_address(0));
  for (; frame->caller; frame = frame->caller) visit(frame->return_address);
}

const char* library_of(const void* address) {
  Dl_info found;
  return dladdr(address, &found) ? static_cast<const char*>(found.dli_fbase) : nullptr;
}

__attribute__((format(printf, 1, 0))) void report(const char* format, va_list values) {
  char cause[400];
  vsnprintf(cause, sizeof cause, format, values);
  auto [x, y, z] = block->index;
  snprintf(block->failure->message, sizeof block->failure->message,
           "%s (thread %u of block %u, %u, %u)", cause, running().index, x, y, z);
}

__attribute__((format(printf, 1, 2))) void report_from_scheduler(const char* format, ...) {
  va_list values;
  va_start(values, format);
  report(format, values);
  va_end(values);
}

void run_thread() {
  running().follows_earlier_launch = false;
  block->launch->entry(block->launch->parameters);
  if (!running().follows_earlier_launch) fail("missing wait: a thread ends before `follow_earlier_launch`");
  const Warp& warp = running_warp();
  const char* unfinished = !running().copies.empty()       ? "an asynchronous copy"
                           : !running().tma_stores.empty() ? "the store of a box"
                           : warp.finished != warp.issued  ? "a wgmma"
                                                           : nullptr;
  if (unfinished) fail("exit with work in flight: %s was never waited for", unfinished);
  running().exited = true;
  suspend();
}

// Chooses among warps or lanes.
struct Chooser {
  Order order;
  u64 state;

  u32 pick(u32 set) {
    if (order == Order::forward) return __builtin_ctz(set);
    if (order == Order::reverse) return 31 - __builtin_clz(set);
    state = state * 6364136223846793005ull + 1442695040888963407ull;
    u32 from = state >> 59;
    return set >> from ? from + __builtin_ctz(set >> from) : __builtin_ctz(set);
  }
};

u32 runnable_warps() {
  u32 set = 0;
  for (u32 w = 0; w < block->warps.size(); w++) set |= u32(block->warps[w].runnable != 0) << w;
  return set;
}

void explain_stall(Thread& stuck) {
  block->running = &stuck;
  const Warp& warp = running_warp();
  bool needs_its_warp = warp.arrived >> stuck.index % LANES & 1;
  bool needs_the_block = block->barriers[0].waiting >> stuck.index / LANES & 1;
  for (const Thread& gone : block->threads) {
    bool same_warp = gone.index / LANES == stuck.index / LANES;
    if (gone.exited && (needs_the_block || (needs_its_warp && same_warp))) {
      return report_from_scheduler("divergent %s: thread %u exited without reaching it",
                                   stuck.waits_at, gone.index);
    }
  }
  std::string waits;
  const Thread* last = nullptr;
  for (const Thread& thread : block->threads) {
    if (thread.exited || (last && !strcmp(last->waits_at, thread.waits_at))) continue;
    waits += (last ? ", " : "") + std::to_string(thread.index) + ".. at " + thread.waits_at;
    last = &thread;
  }
  report_from_scheduler("deadlock: threads wait for ever, %s", waits.c_str());
}

// Once nothing can run, nothing may be left to do.
void check_finished() {
  for (Thread& thread : block->threads) {
    if (!thread.exited) return explain_stall(thread);
  }
  for (const Mbarrier& mbarrier : block->mbarriers) {
    if (mbarrier.loads.empty()) continue;
    return report_from_scheduler("exit with work in flight: a load was never waited for");
  }
  for (u32 w = 0; w < block->warps.size(); w++) {
    u32 group_end = w / 4 * 4 + 4, issued = block->warps[w].issued;
    if (issued == block->warps[w / 4 * 4].issued && (!issued || group_end <= block->warps.size())) {
      continue;
    }
    return report_from_scheduler("divergent wgmma: warp %u and its warpgroup disagree", w);
  }
}

void reset(const Stacks& stacks, u32 first_stack) {
  for (u32 i = 0; i < block->threads.size(); i++) {
    Thread& thread = block->threads[i];
    thread.index = i;
    thread.stack_pointer = stacks.prepare(first_stack + i, run_thread);
    thread.exited = false;
    thread.committed_groups = thread.committed_boxes = thread.async_fences = thread.polls = 0;
  }
  for (u32 w = 0; w < block->warps.size(); w++) {
    block->warps[w] = Warp{};
    block->warps[w].runnable = ALL_LANES;
    block->warps[w].clock.of[w] = 1;
  }
  std::fill_n(block->barriers, BARRIERS, Barrier{});
  block->mbarriers.clear();
  block->async_fenced = {};
  block->shared_history.assign(block->shared.size(), History{});
  block->global_history.clear();
}

// Returns whether any thread could run.
bool run_block(Chooser& chooser) {
  bool has_run = false;
  for (u32 warps; !has_failed() && (warps = runnable_warps()); has_run = true) {
    u32 w = chooser.pick(warps);
    for (Warp& warp = block->warps[w]; warp.runnable && !has_failed();) {
      u32 lane = chooser.pick(warp.runnable);
      warp.runnable &= ~(1u << lane);
      block->running = &block->threads[w * LANES + lane];
      switch_stack(&scheduler_stack_pointer, running().stack_pointer);
    }
  }
  return has_run;
}

// Each block gets as far ahead of the other as it can.
void run_cluster(std::vector<Block>& cluster, Chooser chooser) {
  for (bool has_run = true; has_run && !has_failed();) {
    has_run = false;
    u32 first = chooser.pick((1 << cluster.size()) - 1);
    for (u32 i = 0; i < cluster.size(); i++) {
      block = &cluster[first ^ i];
      has_run |= run_block(chooser);
    }
    has_run = has_run || open_cluster_barrier(cluster);
  }
  for (Block& member : cluster) {
    block = &member;
    if (!has_failed()) check_finished();
  }
}

}  // namespace

u32 call_site() {
  u64 hash = 0;
  walk_stack([&](const void* address) {
    hash = (hash ^ reinterpret_cast<uintptr_t>(address)) * 0x9e3779b97f4a7c15ull;
  });
  return hash >> 32;
}

void fail(const char* format, ...) {
  va_list values;
  va_start(values, format);
  report(format, values);
  va_end(values);
  const char* kernel = library_of(reinterpret_cast<const void*>(block->launch->entry));
  u32 depth = 0;
  walk_stack([&](const char* address) {
    if (depth < MAX_FRAMES && library_of(address) == kernel) {
      block->failure->calls[depth++] = address - 1 - kernel;
    }
  });
  suspend();
  __builtin_unreachable();
}

// Returns whether the launch succeeded. `failure` starts as zeros. The seed turns the order of
// the blocks round, and successive blocks take the three orders of warps and lanes in turn.
extern "C" bool run_grid(const Launch* launch, Failure* failure) {
  u32 size = launch->cluster_size;
  Stacks stacks(size * launch->threads);
  if (stacks.size() < size * launch->threads) {
    snprintf(failure->message, sizeof failure->message, "no memory for the threads' stacks");
    return false;
  }
  std::vector<Block> cluster(size);
  for (u32 rank = 0; rank < size; rank++) {
    block = &cluster[rank];
    block->launch = launch;
    block->failure = failure;
    block->partner = size == 2 ? &cluster[rank ^ 1] : nullptr;
    block->threads.resize(launch->threads);
    block->warps.resize(launch->threads / LANES);
    block->shared.resize(launch->shared_bytes);
  }

  auto [width, height, depth] = launch->grid;
  u64 count = u64(width) * height * depth / size;
  for (u64 i = 0; i < count && !has_failed(); i++) {
    for (u32 rank = 0; rank < size; rank++) {
      u64 id = (launch->seed % 2 ? i : count - 1 - i) * size + rank;
      block = &cluster[rank];
      block->index = {u32(id % width), u32(id / width % height), u32(id / width / height)};
      reset(stacks, rank * launch->threads);
    }
    run_cluster(cluster, {Order((launch->seed + i) % 3), launch->seed + i});
  }
  bool succeeded = !has_failed();
  block = nullptr;
  fflush(stdout);
  return succeeded;
}

}  // namespace machine
