// Global and shared memory: bounds, alignment, and accesses that no barrier orders.

#include <algorithm>
#include <cstdio>

#include "block.h"

namespace machine {
namespace {

constexpr u8 POISON = 0xff;  // NaN in every float format
constexpr u32 MAX_POLLS = 1 << 17;

struct Name {
  char text[16] = "TMA";

  explicit Name(Access access) {
    if (access.thread / LANES < MAX_WARPS) snprintf(text, sizeof text, "thread %u", access.thread);
  }
};

// One access, checked against the history of each byte that it touches.
struct Accessor {
  const char *race, *memory;  // for messages
  u64 address;
  Access access;
  const Clock& clock;

  Accessor(const char* race, const char* memory, u64 address, u32 thread, bool atomic = false)
      : race(race), memory(memory), address(address), clock(block->warps[thread / LANES].clock) {
    access = {clock.of[thread / LANES], u16(thread), atomic};
  }

  bool follows(Access earlier) const {
    return !earlier.time || earlier.thread == access.thread ||
           earlier.time < clock.of[earlier.thread / LANES];
  }

  void require_after(Access earlier, const char* does, const char* did) const {
    if (follows(earlier) || (earlier.atomic && access.atomic)) return;
    fail("%s: %s %s byte %llu of %s, which %s %s, with no barrier between", race,
         Name(access).text, does, address, memory, Name(earlier).text, did);
  }

  void require_landed(const History& byte) const {
    if (byte.writes_in_flight) {
      fail("missing wait: a write to byte %llu of %s is still in flight", address, memory);
    }
  }

  void read(History& byte) const {
    require_landed(byte);
    require_after(byte.write, "reads", "wrote");
    // Only the last of several atomics is the `write`, but they also count as readers.
    for (Access earlier : byte.reads) {
      if (earlier.atomic) require_after(earlier, "reads", "updated");
    }
    // Of three unordered readers, keep two in different warps.
    auto& [first, second] = byte.reads;
    if (follows(first)) {
      first = access;
    } else if (follows(second) || first.thread / LANES == second.thread / LANES) {
      second = access;
    }
  }

  // Unordered writes are allowed if they agree, or if they come from one instruction (`site`).
  void write(History& byte, bool same_value, u32 site) const {
    require_landed(byte);
    if (byte.reads_in_flight) {
      fail("missing wait: a read of byte %llu of %s is still in flight", address, memory);
    }
    if (!same_value && !(site && site == byte.write_mark)) {
      require_after(byte.write, "overwrites", "wrote");
    }
    for (Access earlier : byte.reads) require_after(earlier, "overwrites", "read");
    byte.write = access;
    byte.write_mark = site;
  }
};

// Neighbouring bytes nearly always share a history, and then they share the verdict.
template <class Update> void update_each(History* bytes, u32 count, Update update) {
  for (u32 i = 0; i < count;) {
    History before = bytes[i];
    update(bytes[i]);
    const History& after = bytes[i];
    while (++i < count && !memcmp(&bytes[i], &before, sizeof before)) bytes[i] = after;
  }
}

// ---- Shared ------------------------------------------------------------------------------------

Accessor shared_accessor(u32 thread, u32 at) {
  return {"shared-memory race", "shared memory", at, thread};
}

History* shared_history(u32 at, u32 bytes) {
  if (at % bytes) fail("misaligned access: %u bytes at shared address %u", bytes, at);
  if (u64(at) + bytes > block->shared.size()) {
    fail("out of range: %u bytes at shared address %u, of %zu", bytes, at, block->shared.size());
  }
  return &block->shared_history[at];
}

void record_shared_read(u32 thread, u32 at, u32 bytes, bool is_plain) {
  Accessor accessor = shared_accessor(thread, at);
  update_each(shared_history(at, bytes), bytes, [&](History& byte) {
    accessor.read(byte);
    if (!byte.write.time) fail("uninitialised read: %u bytes at shared address %u", bytes, at);
    if (is_plain) byte.plain_read = accessor.access, byte.read_mark = block->threads[thread].async_fences;
  });
}

// `mark` is how many `async_fence`s the thread had run before the access.
void require_fenced(Access earlier, u32 mark, const char* did, u32 at) {
  u32 agent = earlier.thread / LANES;
  if (earlier.time && agent < MAX_WARPS && mark == block->threads[earlier.thread].async_fences &&
      earlier.time >= block->async_fenced.of[agent]) {
    fail("missing async_fence: thread %u %s byte %u of shared memory", earlier.thread, did, at);
  }
}

// ---- Global ------------------------------------------------------------------------------------

struct Located {
  History* history;  // null where there can be no race
  const char* argument;
  u64 offset;

  Accessor accessor(bool atomic) const {
    return {"unordered global accesses", argument, offset, running().index, atomic};
  }
};

Located locate(const void* pointer, u32 bytes, u32 alignment, bool writes) {
  const Launch& launch = *block->launch;
  auto at = reinterpret_cast<uintptr_t>(pointer);
  if (!running().follows_earlier_launch) fail("missing wait: a global access before `follow_earlier_launch`");
  if (at % alignment) fail("misaligned access: %u bytes at global address %p", alignment, pointer);

  // The ranges of strided views may interleave, so an address can lie in several.
  const Range* found = nullptr;
  for (const Range* r = launch.arguments; r < launch.arguments + launch.argument_count; r++) {
    bool inside = r->start <= at && at < r->end && bytes <= r->end - at;
    if (inside && (!found || r->writable)) found = r;
  }
  if (!found) {
    fail("access outside the arguments: a %s of %u bytes at %p", writes ? "store" : "load", bytes,
         pointer);
  }
  u64 offset = at - found->start;
  if (found->writable) {
    return {&block->global_history[at / LINE].bytes[at % LINE], found->name, offset};
  }
  if (writes) fail("write to a shared argument: byte %llu of %s", offset, found->name);
  return {};
}

void record_read(const void* at, u32 bytes, u32 alignment, bool atomic) {
  Located found = locate(at, bytes, alignment, false);
  if (!found.history) return;
  Accessor accessor = found.accessor(atomic);
  update_each(found.history, bytes, [&](History& byte) { accessor.read(byte); });
}

void write_global(void* at, const void* value, u32 bytes, bool atomic) {
  Located found = locate(at, bytes, bytes, true);
  Accessor accessor = found.accessor(atomic);
  bool same_value = !atomic && !memcmp(at, value, bytes);
  u32 site = atomic ? 0 : call_site();
  update_each(found.history, bytes, [&](History& byte) { accessor.write(byte, same_value, site); });
  memcpy(at, value, bytes);
}

}  // namespace

const u8* read_shared(u32 thread, u32 at, u32 bytes) {
  record_shared_read(thread, at, bytes, true);
  return &block->shared[at];
}

void write_shared(u32 thread, u32 at, const void* value, u32 bytes) {
  Accessor accessor = shared_accessor(thread, at);
  History* history = shared_history(at, bytes);
  bool same_value = !memcmp(&block->shared[at], value, bytes);
  update_each(history, bytes, [&](History& byte) {
    accessor.write(byte, same_value, 0);
    byte.write_mark = block->threads[thread].async_fences;
  });
  memcpy(&block->shared[at], value, bytes);
}

void reserve_shared(u32 at, u32 bytes) {
  Accessor accessor = shared_accessor(running().index, at);
  update_each(shared_history(at, bytes), bytes, [&](History& byte) {
    accessor.write(byte, false, 0);
    byte.writes_in_flight = 1;
  });
  memset(&block->shared[at], POISON, bytes);
}

void reserve_for_box(u32 at) {
  History before[CHUNK];
  std::copy_n(shared_history(at, CHUNK), CHUNK, before);
  reserve_shared(at, CHUNK);
  for (const History& byte : before) {
    require_fenced(byte.plain_read, byte.read_mark, "read", at);
    require_fenced(byte.write, byte.write_mark, "wrote", at);
  }
}

void land_in_shared(u32 at, const void* value, u32 bytes, Access by, u32 fences) {
  std::fill_n(shared_history(at, bytes), bytes, History{by, {}, fences, 0, 0, {}, 0});
  memcpy(&block->shared[at], value, bytes);
}

void async_fence() {
  running().async_fences++;
  block->async_fenced.join(running_warp().clock);
}

const u8* begin_async_read(u32 at) {
  record_shared_read(running().index, at, CHUNK, false);
  update_each(shared_history(at, CHUNK), CHUNK, [&](History& byte) {
    require_fenced(byte.write, byte.write_mark, "wrote", at);
    byte.reads_in_flight++;
  });
  return &block->shared[at];
}

const u8* end_async_read(u32 at) {
  update_each(shared_history(at, CHUNK), CHUNK, [](History& byte) { byte.reads_in_flight--; });
  record_shared_read(running().index, at, CHUNK, false);
  return &block->shared[at];
}

void load_shared(void* value, u32 at, u32 bytes) {
  memcpy(value, read_shared(running().index, at, bytes), bytes);
}

void store_shared(u32 at, const void* value, u32 bytes) {
  write_shared(running().index, at, value, bytes);
}

void read_global(const void* at, u32 bytes, u32 alignment) {
  record_read(at, bytes, alignment, false);
}

void check_mapped(const void* at) { locate(at, 1, 1, false); }

void follow_earlier_launch() { running().follows_earlier_launch = true; }

void load_global(void* value, const void* at, u32 bytes) {
  read_global(at, bytes, bytes);
  memcpy(value, at, bytes);
}

void store_global(void* at, const void* value, u32 bytes) { write_global(at, value, bytes, false); }

void prefetch_global(const void* at, u32 bytes) {
  if (bytes % CHUNK) fail("misaligned access: a prefetch of %u bytes", bytes);
  locate(at, bytes, CHUNK, false);
}

void write_global_async(void* at, const void* value, bool atomic) {
  Located found = locate(at, CHUNK, CHUNK, true);
  Accessor accessor = found.accessor(atomic);
  update_each(found.history, CHUNK, [&](History& byte) {
    if (byte.write.thread == STORER * LANES) byte.write = {};
    accessor.write(byte, false, 0);
    byte.write = {1, STORER * LANES, atomic};
  });
  memcpy(at, value, CHUNK);
}

void begin_atomic(void* old, const void* at, u32 bytes) {
  record_read(at, bytes, bytes, true);
  memcpy(old, at, bytes);
}

void end_atomic(void* at, const void* value, u32 bytes) {
  Thread& thread = running();
  bool idle = at == thread.polled && !memcmp(at, value, bytes);
  thread.polled = at;
  thread.polls = idle ? thread.polls + 1 : 0;
  if (thread.polls == MAX_POLLS) fail("deadlock: spinning on a word that nothing changes");
  write_global(at, value, bytes, true);
}

}  // namespace machine
