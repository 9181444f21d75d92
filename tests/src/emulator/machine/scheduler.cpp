// Runs a grid: block after block, and in each one warp until it can go no further.

#include <dlfcn.h>

#include <algorithm>
#include <cstdarg>
#include <cstdio>

#include "block.h"
#include "fiber.h"

namespace machine {

thread_local Block* block;

u32 thread_index() { return running().index; }
Dim3 block_index() { return block->index; }

void suspend() { switch_stack(&running().stack_pointer, block->scheduler_stack_pointer); }

namespace {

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
  block->failed = true;
}

__attribute__((format(printf, 1, 2))) void report_from_scheduler(const char* format, ...) {
  va_list values;
  va_start(values, format);
  report(format, values);
  va_end(values);
}

void run_thread() {
  block->launch->entry(block->launch->parameters);
  if (!running().copies.empty()) {
    fail("exit with work in flight: %zu asynchronous copies were never waited for",
         running().copies.size());
  }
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

// Once nothing can run, every thread must have exited.
void check_finished() {
  auto& threads = block->threads;
  auto has_exited = [](const Thread& thread) { return thread.exited; };
  auto stuck = std::find_if_not(threads.begin(), threads.end(), has_exited);
  if (stuck == threads.end()) return;
  block->running = &*stuck;
  auto gone = std::find_if(threads.begin(), threads.end(), has_exited);
  if (gone == threads.end()) {
    report_from_scheduler("deadlock: every thread waits, this one at a %s", stuck->waits_at);
  } else {
    report_from_scheduler("divergent %s: thread %u exited without reaching it", stuck->waits_at,
                          gone->index);
  }
}

void reset(const Stacks& stacks) {
  for (u32 i = 0; i < block->threads.size(); i++) {
    Thread& thread = block->threads[i];
    thread.index = i;
    thread.stack_pointer = stacks.prepare(i, run_thread);
    thread.exited = false;
    thread.committed_groups = thread.polls = 0;
  }
  for (u32 w = 0; w < block->warps.size(); w++) {
    block->warps[w] = Warp{};
    block->warps[w].runnable = ALL_LANES;
    block->warps[w].clock.of[w] = 1;
  }
  std::fill_n(block->barriers, BARRIERS, Barrier{});
  block->shared_history.assign(block->shared.size(), History{});
  block->global_history.clear();
}

void run_block(Chooser chooser) {
  while (u32 warps = runnable_warps()) {
    u32 w = chooser.pick(warps);
    for (Warp& warp = block->warps[w]; warp.runnable;) {
      u32 lane = chooser.pick(warp.runnable);
      warp.runnable &= ~(1u << lane);
      block->running = &block->threads[w * LANES + lane];
      switch_stack(&block->scheduler_stack_pointer, running().stack_pointer);
      if (block->failed) return;
    }
  }
  check_finished();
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
  Stacks stacks(launch->threads);
  if (stacks.size() < launch->threads) {
    snprintf(failure->message, sizeof failure->message, "no memory for the threads' stacks");
    return false;
  }
  Block state{};
  state.launch = launch;
  state.failure = failure;
  state.threads.resize(launch->threads);
  state.warps.resize(launch->threads / LANES);
  state.shared.resize(launch->shared_bytes);
  block = &state;

  auto [width, height, depth] = launch->grid;
  u64 count = u64(width) * height * depth;
  for (u64 i = 0; i < count && !state.failed; i++) {
    u64 id = launch->seed % 2 ? i : count - 1 - i;
    state.index = {u32(id % width), u32(id / width % height), u32(id / width / height)};
    reset(stacks);
    run_block({Order((launch->seed + i) % 3), launch->seed + i});
  }
  block = nullptr;
  fflush(stdout);
  return !state.failed;
}

}  // namespace machine
