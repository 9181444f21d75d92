// What a block needs to run many programs, with one warp loading ahead for the others.

namespace tk {

// The programs that fall to this block. Every other round is dealt backwards, which evens out
// programs whose cost grows with their id.
struct Programs {
  u64 round = 0;
  u32 id[3];

  TK_FN bool next(const Launch& launch) {
    const u64 number = round * block_count() + (round % 2 ? block_count() - 1 - block_id<0>() : block_id<0>());
    round++;
    const u64 plane = (u64)launch.programs[0] * launch.programs[1];
    if (mul_high(plane, (u64)launch.programs[2]) == 0 && number >= plane * launch.programs[2]) return false;
    id[0] = number, id[1] = id[2] = 0;
    if (TK_RARELY(number >> 32 != 0)) split(number, launch);
    else if (number >= launch.programs[0]) split((u32)number, launch);
    return true;
  }

  template <class Number> TK_FN void split(Number number, const Launch& launch) {
    const Number row = number / launch.programs[0];
    id[0] = number % launch.programs[0], id[1] = row % launch.programs[1], id[2] = row / launch.programs[1];
  }
};

// One thread's position in a ring of slots. Each has two mbarriers, from the offset MBARRIERS on:
// `full` ends a phase when the slot's tile has landed, and `empty` when every warp has read it.
template <int SLOTS, int MBARRIERS> struct Ring {
  u32 position = 0;  // in two laps

  static TK_FN i32 full(i32 slot) { return MBARRIERS + 16 * slot; }
  static TK_FN i32 empty(i32 slot) { return full(slot) + 8; }

  static TK_FN void init(u32 warps) {
    TK_UNROLL for (i32 slot = 0; slot < SLOTS; slot++) {
      mbarrier_init(full(slot), 1);
      mbarrier_init(empty(slot), warps);
    }
  }

  TK_FN i32 slot() const { return position % SLOTS; }
  TK_FN u32 phase() const { return position / SLOTS; }
  TK_FN void step() { position = (position + 1) % (2 * SLOTS); }

  // The producer waits for the next slot to be free, and announces its bytes.
  TK_FN i32 producer_acquire(u32 bytes) {
    const i32 taken = slot();
    mbarrier_wait(empty(taken), phase() ^ 1);
    mbarrier_expect(full(taken), bytes);
    step();
    return taken;
  }

  TK_FN i32 consumer_wait() {
    const i32 taken = uniform(slot());
    mbarrier_wait(full(slot()), phase());
    step();
    return taken;
  }

  // Does nothing if `slot` is negative.
  static TK_FN void consumer_release(i32 slot) {
    sync_warp();
    if (slot >= 0 && thread_id() % 32 == 0) mbarrier_arrive(empty(slot));
  }
};

// No tensor with a map is this long, so an origin past it may as well be here.
constexpr i64 FAR = 1 << 30;

TK_FN i32 coordinate(u64 origin) { return tk::clamp((i64)origin, -FAR, FAR); }

// Stores a box of ROWS by COLUMNS that this warp has just written at `from`. `at` is its origin
// on each axis of `tensor`; its rows step along the axis DOWN, and its columns along the last.
// Where TMA cannot clip it or reach it, the warp stores it itself.
template <int ROWS, int COLUMNS, int DOWN, class T, int RANK>
TK_FN void store_staged(const TensorMap& map, bool is_mapped, const Tensor<T, RANK>& tensor, i32 from, const u64 (&at)[RANK]) {
  constexpr int ROW_BYTES = COLUMNS * sizeof(T);
  i32 coordinates[RANK];
  bool fits = is_mapped && at[RANK - 1] * sizeof(T) % 16 == 0;
  TK_UNROLL for (int axis = 0; axis < RANK; axis++) {
    coordinates[RANK - 1 - axis] = at[axis];
    fits &= at[axis] < FAR;
  }
  async_fence();
  sync_warp();
  if (TK_RARELY(!fits)) {
    TK_ROLLED for (i32 first = 0; first < ROWS * COLUMNS; first += 32) {
      const i32 i = first + thread_id() % 32;
      u64 offset = 0;
      bool is_inside = true;
      TK_UNROLL for (int axis = 0; axis < RANK; axis++) {
        const u64 index = at[axis] + (axis == DOWN ? i / COLUMNS : axis == RANK - 1 ? i % COLUMNS : 0);
        offset += index * tensor.stride[axis];
        is_inside &= index < tensor.dim[axis];
      }
      const i32 byte = i * sizeof(T);
      store(advance(tensor.data, offset), is_inside, read_shared<T>(from + (byte ^ (byte >> 3 & (ROW_BYTES - 16)))));
    }
    sync_warp();
  }
  if (elect()) {
    if (fits) tma_store(map, from, coordinates);
    tma_store_commit();
  }
}

// Waits until the staging space of all but this warp's newest PENDING boxes is free.
template <int PENDING> TK_FN void wait_for_staging() {
  if (elect()) tma_store_wait<PENDING>();
  sync_warp();
}

// Two warpgroups alternate at the end of their maths, so that each one's dots run under the other's
// maths. Named barriers 2 and 3 let the first and the second go on.
TK_FN void ping_pong_wait(i32 warp) { named_barrier(2 + warp / 4, 256); }
TK_FN void ping_pong_arrive(i32 warp) { named_arrive(3 - warp / 4, 256); }

}  // namespace tk
