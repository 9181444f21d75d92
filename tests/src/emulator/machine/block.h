// The state of the block that is running. Clusters run one after another, on the caller's thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <deque>
#include <functional>
#include <unordered_map>
#include <vector>

#include "machine.h"

namespace machine {

constexpr u32 LANES = 32, MAX_WARPS = 32, ALL_LANES = ~0u, BARRIERS = 16, MAX_FRAMES = 16;
constexpr u32 MAX_MBARRIERS = 159;

// An agent is a warp, the loads that one mbarrier counts, or TMA's stores.
constexpr u32 FIRST_LOADER = MAX_WARPS, STORER = FIRST_LOADER + MAX_MBARRIERS, AGENTS = STORER + 1;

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
  u32 cluster_size, threads, shared_bytes;
  u64 seed;
};

struct Failure {
  char message[512];
  size_t calls[MAX_FRAMES];  // offsets in the kernel's library, innermost first, then zeros
};

// ---- Ordering of accesses ----------------------------------------------------------------------

// For each agent, the first of its times that is not yet known to be past. A warp's time advances
// whenever its lanes synchronise, or one of them signals an mbarrier.
struct Clock {
  u32 of[AGENTS];

  void join(const Clock& other) {
    for (u32 w = 0; w < AGENTS; w++) of[w] = of[w] > other.of[w] ? of[w] : other.of[w];
  }
};

struct Access {
  u32 time;  // 0 if there has been none
  u16 thread;  // its agent is thread / LANES
  u16 atomic;
};

// What is remembered of one byte. Two unordered readers are enough to convict any later writer
// that a block-wide barrier does not follow.
struct History {
  Access write, reads[2];
  // In global memory, where the write was in the kernel. In shared memory, how many
  // `async_fence`s its thread had run.
  u32 write_mark;
  u16 writes_in_flight, reads_in_flight;
  // In shared memory, the last read that was not by `wgmma` or TMA, and its thread's `async_fence`s.
  Access plain_read;
  u32 read_mark;
};

constexpr u32 LINE = 128;
struct Line { History bytes[LINE]; };

// ---- Threads -----------------------------------------------------------------------------------

struct Copy {
  u32 to, bytes, valid, group;
  const void* from;
};

struct Box {
  Geometry map;
  int origin[5];
  u32 shared_address;
  u32 group;  // of a store
  bool adds;
};

struct Thread {
  u32 index;
  void* stack_pointer;
  bool exited;
  bool follows_earlier_launch;
  const char* waits_at;  // the operation that blocks it
  void* operands;        // of that operation

  std::deque<Copy> copies;
  // Each lands the copies that one `mbarrier_expect_copies` took over, and is then empty.
  std::vector<std::function<void()>> expected_copies;
  std::deque<Box> tma_stores;
  u32 committed_groups, committed_boxes, async_fences;

  const void* polled;  // where its last atomics changed nothing
  u32 polls;
};

// One warp's part of a `wgmma`.
struct Product {
  u32 group;
  std::vector<u32> chunks;  // of shared memory, which it reads until it is waited for
  std::vector<u32> accumulators;    // lane after lane
};

struct Warp {
  u32 registers;  // what it has asked for, or 0
  u32 runnable, arrived;  // sets of lanes
  u32 site;               // where the arrived lanes wait
  u32 first_arrival;
  bool waits_for_cluster;
  Clock clock;

  std::deque<Product> products;  // the latest of those issued
  u32 issued, finished, committed_groups;
  bool is_fenced;
};

struct Barrier {
  u32 expected, arrived, votes;
  u32 waiting;  // a set of warps
  u32 site, first_arrival;
  Clock clock;
};

// Lands a load as that access, and gives its bytes.
using Landing = std::function<u32(Access)>;

struct Mbarrier {
  u32 count, missing_arrivals, parity;
  int missing_bytes;
  Clock gathering, released;  // by the current phase, and by the last
  std::deque<Landing> loads;
  u32 missing_copies;  // those of `loads` that are some thread's `cp.async`s
  std::vector<u32> waiting_threads;
};

struct Block {
  const Launch* launch;
  Failure* failure;
  Block* partner;  // in its cluster, or null
  Dim3 index;
  Thread* running;

  std::vector<Thread> threads;
  std::vector<Warp> warps;
  Barrier barriers[BARRIERS];
  std::deque<Mbarrier> mbarriers;
  Clock async_fenced;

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
// The same for TMA, which no barrier orders after ordinary accesses: that takes an `async_fence`.
void reserve_for_box(u32 at);
// `fences` is how many `async_fence`s the writer had run.
void land_in_shared(u32 at, const void* value, u32 bytes, Access by, u32 fences = 0);
// For `wgmma` and TMA. Nothing may write the chunk between the two calls.
const u8* begin_async_read(u32 at);
const u8* end_async_read(u32 at);
void read_global(const void* at, u32 bytes, u32 alignment);
void check_mapped(const void* at);
// No wait covers this write, so the block must leave the chunk alone afterwards, unless both are atomic.
void write_global_async(void* at, const void* value, bool atomic);

constexpr u32 CHUNK = 16;
inline u32 swizzled(u32 at, u32 row_bytes) { return at ^ (at >> 3 & (row_bytes - CHUNK)); }

// copies.cpp: writes what a `cp.async` has read.
void land_copy(const Copy& copy, Access by, u32 fences);

// mbarrier.cpp: has the barrier count the load when it lands.
void await_load(u32 mbarrier, Landing landing);

// cluster.cpp: once nothing can run, lets the warps that wait go on, if all do. Returns whether any did.
bool open_cluster_barrier(std::vector<Block>& cluster);

// matrix.cpp: the operands of a 16 x 8 product, widened.
struct Factors {
  double a[16][32], b[32][8];
};
u32 bits_of(Operand type);
double decode(Operand type, const void* element);
void decode_a_fragment(Factors& factors, Operand type, u32 lane, const u32* fragment);
// Adds the product to four words of each lane, which start at `accumulators_of[lane] + first`.
// With `is_short`, as the accumulators of fp8 do.
void accumulate(const Factors& factors, Operand type, bool is_short, u32* const* accumulators_of, u32 first);

}  // namespace machine
