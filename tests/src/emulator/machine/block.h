// The state of the block that is running. Blocks run one after another, on the caller's thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <deque>
#include <unordered_map>
#include <vector>

#include "machine.h"

namespace machine {

constexpr u32 LANES = 32, MAX_WARPS = 32, ALL_LANES = ~0u, BARRIERS = 16, MAX_FRAMES = 16;

// ---- Mirrored in machine.rs --------------------------------------------------------------------

struct Range {
  const char* name;
  uintptr_t start, end;
  bool writable;
};

enum class Order : u32 { reverse, seeded, forward };

struct Launch {
  void (*entry)(void** parameters);
  void** parameters;
  const Range* arguments;
  size_t argument_count;
  Dim3 grid;
  u32 threads, shared_bytes;
  u64 seed;
};

struct Failure {
  char message[512];
  size_t calls[MAX_FRAMES];  // offsets in the kernel's library, innermost first, then zeros
};

// ---- Ordering of accesses ----------------------------------------------------------------------

// For each warp, the first of its times that is not yet known to be past. A warp's time advances
// whenever its lanes synchronise.
struct Clock {
  u32 of[MAX_WARPS];

  void join(const Clock& other) {
    for (u32 w = 0; w < MAX_WARPS; w++) of[w] = of[w] > other.of[w] ? of[w] : other.of[w];
  }
};

struct Access {
  u32 time;  // 0 if there has been none
  u16 thread;
  u16 atomic;
};

// What is remembered of one byte. Two unordered readers are enough to convict any later writer
// that a block-wide barrier does not follow.
struct History {
  Access write, reads[2];
  u32 write_site;
  u32 in_flight;  // an asynchronous operation is still to write it
};

constexpr u32 LINE = 128;
struct Line { History bytes[LINE]; };

// ---- Threads -----------------------------------------------------------------------------------

struct Copy {
  u32 to, bytes, valid, group;
  const void* from;
};

struct Thread {
  u32 index;
  void* stack_pointer;
  bool exited;
  const char* waits_at;  // the operation that blocks it
  void* operands;        // of that operation

  std::deque<Copy> copies;
  u32 committed_groups;

  const void* polled;  // where its last atomics changed nothing
  u32 polls;
};

struct Warp {
  u32 runnable, arrived;  // sets of lanes
  u32 site;               // where the arrived lanes wait
  u32 first_arrival;
  Clock clock;
};

struct Barrier {
  u32 expected, arrived, votes;
  u32 waiting;  // a set of warps
  u32 site, first_arrival;
  Clock clock;
};

struct Block {
  const Launch* launch;
  Failure* failure;
  bool failed;
  Dim3 index;
  void* scheduler_stack_pointer;
  Thread* running;

  std::vector<Thread> threads;
  std::vector<Warp> warps;
  Barrier barriers[BARRIERS];

  std::vector<u8> shared;
  std::vector<History> shared_history;
  std::unordered_map<uintptr_t, Line> global_history;  // of writable arguments only
};

extern thread_local Block* block;

inline Thread& running() { return *block->running; }
inline Warp& running_warp() { return block->warps[running().index / LANES]; }
inline Thread* running_lanes() { return &block->threads[running().index / LANES * LANES]; }

// scheduler.cpp: gives way until the thread is made runnable again.
void suspend();
// Tells apart the places in the kernel from which the machine is called.
u32 call_site();

// sync.cpp: waits for the warp's other lanes. The last to come gets `true`, and does the work for
// all, from their `operands`, before any of them goes on.
bool converge(const char* operation, void* operands);

template <class Operands> Operands& operands_of(u32 lane) {
  return *static_cast<Operands*>(running_lanes()[lane].operands);
}

// memory.cpp: checks and records an access by `thread`, which need not be the running one.
const u8* read_shared(u32 thread, u32 at, u32 bytes);
void write_shared(u32 thread, u32 at, const void* value, u32 bytes);
// Poisons the bytes, which nothing may touch before `land_in_shared`.
void reserve_shared(u32 at, u32 bytes);
void land_in_shared(u32 at, const void* value, u32 bytes);
void read_global(const void* at, u32 bytes, u32 alignment);

}  // namespace machine
