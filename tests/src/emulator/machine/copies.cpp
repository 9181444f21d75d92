// `cp.async`. A copy lands as late as it may, so that a missing wait always shows.

#include "block.h"

namespace machine {

void copy_async(u32 to, const void* from, u32 bytes, u32 valid) {
  if ((bytes != 4 && bytes != 8 && bytes != 16) || valid > bytes) {
    fail("there is no asynchronous copy of %u bytes in %u", valid, bytes);
  }
  if (valid) read_global(from, valid, bytes);
  reserve_shared(to, bytes);
  running().copies.push_back({to, bytes, valid, running().committed_groups, from});
}

void land_copy(const Copy& copy, Access by, u32 fences) {
  u8 value[16] = {};
  if (copy.valid) {
    read_global(copy.from, copy.valid, copy.bytes);
    memcpy(value, copy.from, copy.valid);
  }
  land_in_shared(copy.to, value, copy.bytes, by, fences);
}

void commit_copies() { running().committed_groups++; }

void wait_for_copies(u32 groups_left) {
  Thread& thread = running();
  for (; !thread.copies.empty(); thread.copies.pop_front()) {
    const Copy& copy = thread.copies.front();
    if (copy.group + groups_left >= thread.committed_groups) break;
    land_copy(copy, {running_warp().clock.of[thread.index / LANES], u16(thread.index), false}, thread.async_fences);
  }
}

}  // namespace machine
