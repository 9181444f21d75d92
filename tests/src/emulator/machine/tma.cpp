// TMA, which moves boxes between a tensor and shared memory.

#include <algorithm>

#include "block.h"

namespace machine {
namespace {

Box checked_box(const Geometry& map, u32 shared_address, const int* origin, u32 rank) {
  if (map.rank != rank) fail("a box of rank %u uses a tensor map of rank %u", rank, map.rank);
  u32 row_bytes = map.sides[0] * map.element_bytes;
  if (row_bytes % CHUNK || (map.swizzle_bytes && row_bytes != map.swizzle_bytes)) {
    fail("a box's rows of %u bytes do not suit a swizzle of %u", row_bytes, map.swizzle_bytes);
  }
  if (shared_address % 128 || u32(origin[0]) * map.element_bytes % CHUNK) {
    fail("misaligned access: a box at shared address %u and column %d", shared_address, origin[0]);
  }
  Box box{map, {}, shared_address, running().committed_boxes, false};
  std::copy_n(origin, rank, box.origin);
  return box;
}

// Calls `visit` with each chunk's shared address, its global one, and how many of its bytes lie
// inside the tensor.
template <class Visit> void each_chunk(const Box& box, Visit visit) {
  const Geometry& map = box.map;
  u32 elements = 1;
  for (u32 axis = 0; axis < map.rank; axis++) elements *= map.sides[axis];
  for (u32 first = 0; first < elements; first += CHUNK / map.element_bytes) {
    u64 address = map.address, inside = CHUNK;
    for (u32 axis = 0, rest = first; axis < map.rank; rest /= map.sides[axis++]) {
      u64 index = int64_t(box.origin[axis]) + rest % map.sides[axis];
      address += index * map.stride_bytes[axis];
      if (index >= map.dims[axis]) {
        inside = 0;
      } else if (axis == 0) {
        inside = std::min(inside, (map.dims[0] - index) * map.element_bytes);
      }
    }
    u32 at = box.shared_address + first * map.element_bytes;
    visit(swizzled(at, std::max(map.swizzle_bytes, CHUNK)), reinterpret_cast<u8*>(address), inside);
  }
}

u32 land_box(const Box& box, Access by) {
  u32 bytes = 0;
  each_chunk(box, [&](u32 shared, const u8* global, u32 inside) {
    u32 words[CHUNK / 4] = {};
    if (inside) memcpy(words, global, inside);
    for (u32& word : words) word = box.map.data_type == Geometry::TF32 ? round_to_tf32(word) : word;
    land_in_shared(shared, words, CHUNK, by);
    bytes += CHUNK;
  });
  return bytes;
}

void add_chunk(u8* chunk, const u8* old, const Geometry& map) {
  for (u32 at = 0; at < CHUNK; at += map.element_bytes) {
    u32 sum = 0, other = 0;
    memcpy(&sum, chunk + at, map.element_bytes);
    memcpy(&other, old + at, map.element_bytes);
    if (map.data_type == Geometry::F32) {
      float terms[2];
      memcpy(&terms[0], &sum, 4), memcpy(&terms[1], &other, 4);
      float total = flush_subnormal(flush_subnormal(terms[0]) + flush_subnormal(terms[1]));
      memcpy(&sum, &total, 4);
    } else if (map.element_bytes == 2) {
      Format format = map.data_type == Geometry::F16 ? F16 : BF16;
      sum = narrow(double(widen(sum, format)) + widen(other, format), format);
    } else {
      sum += other;
    }
    memcpy(chunk + at, &sum, map.element_bytes);
  }
}

}  // namespace

void tma_load(u32 to, const Geometry& map, u32 mbarrier, const int* origin, u32 rank) {
  Box box = checked_box(map, to, origin, rank);
  // A GPU may touch the map's own address, even where the box is not.
  check_mapped(reinterpret_cast<const u8*>(map.address));
  each_chunk(box, [](u32 shared, const u8* global, u32 inside) {
    if (inside) read_global(global, inside, CHUNK);
    reserve_for_box(shared);
  });
  await_load(mbarrier, [=](Access by) { return land_box(box, by); });
}

void tma_prefetch(const Geometry& map, const int* origin, u32 rank) { checked_box(map, 0, origin, rank); }

void tma_store(const Geometry& map, u32 from, const int* origin, u32 rank, bool adds) {
  if (*std::min_element(origin, origin + rank) < 0) fail("a box is stored at a negative origin");
  Box box = checked_box(map, from, origin, rank);
  box.adds = adds;
  each_chunk(box, [](u32 shared, u8*, u32) { begin_async_read(shared); });
  running().tma_stores.push_back(box);
}

void commit_tma_stores() { running().committed_boxes++; }

// As on the GPU, a chunk that is partly inside the tensor is written whole.
void wait_for_tma_stores(u32 groups_left) {
  auto& stores = running().tma_stores;
  for (; !stores.empty(); stores.pop_front()) {
    if (stores.front().group + groups_left >= running().committed_boxes) break;
    const Box& box = stores.front();
    each_chunk(box, [&](u32 shared, u8* global, u32 inside) {
      u8 chunk[CHUNK];
      memcpy(chunk, end_async_read(shared), CHUNK);
      if (inside && box.adds) add_chunk(chunk, global, box.map);
      if (inside) write_global_async(global, chunk, box.adds);
    });
  }
}

}  // namespace machine
