// What a block needs to run many programs, with one warp loading ahead for the others.

namespace tk {

// One thread's position in a ring of slots. Each has two mbarriers, from the offset MBARRIERS on:
// `full` ends a phase when the slot's tile has landed, and `empty` when every warp has read it.
template <int SLOTS, int MBARRIERS> struct Ring {
  u32 position = 0;  // in two laps
  bool is_known_full = false;

  static TK_FN i32 full(i32 slot) { return MBARRIERS + 16 * slot; }
  static TK_FN i32 empty(i32 slot) { return full(slot) + 8; }

  static TK_FN void init(u32 fillers, u32 readers) {
    TK_UNROLL for (i32 slot = 0; slot < SLOTS; slot++) {
      mbarrier_init(full(slot), fillers);
      mbarrier_init(empty(slot), readers);
    }
  }

  TK_FN i32 slot() const { return position % SLOTS; }
  TK_FN u32 phase() const { return position / SLOTS; }
  TK_FN void step() { position = (position + 1) % (2 * SLOTS); }

  // The producer waits for the next slot to be free.
  TK_FN i32 producer_acquire() {
    const i32 taken = slot();
    mbarrier_wait(empty(taken), phase() ^ 1);
    step();
    return taken;
  }

  // Each warp that has copied to a slot, or written to it, calls this.
  static TK_FN void producer_commit(i32 slot) {
    mbarrier_expect_copies(full(slot));
    sync_warp();
    if (thread_id() % 32 == 0) mbarrier_arrive(full(slot));
  }

  TK_FN void consumer_peek() { is_known_full = mbarrier_test(full(slot()), phase()); }

  TK_FN i32 consumer_wait() {
    const i32 taken = uniform(slot());
    if (!is_known_full) mbarrier_wait(full(slot()), phase());
    is_known_full = false;
    step();
    return taken;
  }

  // Does nothing if `slot` is negative.
  static TK_FN void consumer_release(i32 slot) {
    sync_warp();
    if (slot >= 0 && thread_id() % 32 == 0) mbarrier_arrive(empty(slot));
  }
};

// A loop over a block's programs. Unless it seems to be counted, ptxas takes it for a spin that may
// diverge, and keeps what is uniform in each thread's own registers.
#define TK_EACH_PROGRAM(has_next) TK_ROLLED for (u64 round = 0; round < ~0ull && has_next; round++)

// The programs of this block. One thread takes each from the launch's queue, and posts its id in a
// ring at AT for the other warps.
template <int AT, bool HAS_UNEVEN_ROWS> struct Programs {
  static constexpr u32 NONE = ~0u;
  Ring<2, AT + 32> posted, read;
  u64 round = 0;
  u32 id[4];

  static TK_FN void init(u32 readers) { Ring<2, AT + 32>::init(1, readers); }

  // By one thread, or by a WHOLE warp.
  template <bool WHOLE> TK_FN bool take(const Launch& launch) {
    id[0] = NONE, id[1] = id[2] = id[3] = 0;
    // Pinned, so that what the divisions make of it is not kept in registers from one program to the next.
    u32 grid[3] = {launch.programs[0], launch.programs[1], launch.programs[2]};
    TK_UNROLL for (u32& side : grid) pin(side);
    if (launch.queue) {
      u32 number = block_id<0>();
      if (round > 0 && (!WHOLE || elect())) number = block_count() + add_to_queue(launch.queue, 1);
      from_queue(WHOLE ? uniform(number) : number, grid);
    } else {
      dealt(grid);
    }
    round++;
    const i32 slot = posted.producer_acquire();
    if (!WHOLE || elect()) store_shared<16>(AT + 16 * slot, id), mbarrier_arrive(posted.full(slot));
    return id[0] != NONE;
  }

  TK_FN bool next() {
    const i32 slot = read.consumer_wait();
    load_shared<16>(id, AT + 16 * slot);
    TK_UNROLL for (int axis = 0; axis < 3; axis++) id[axis] = uniform(id[axis]);
    read.consumer_release(slot);
    return id[0] != NONE;
  }

  // For a producer of several warps, of which one `takes`.
  TK_FN bool next(const Launch& launch, bool takes) {
    if (takes) take<true>(launch);
    return next();
  }

  // The queue's low half counts the programs taken, and its high half the blocks that have left.
  static TK_FN void leave(const Launch& launch) {
    if (launch.queue && add_to_queue(launch.queue, 1ull << 32) >> 32 == block_count() - 1) *launch.queue = 0;
  }

  // The last uneven rows of the grid go column by column. If a row starts with its longest programs, the
  // launch then ends with short ones, and the blocks finish together. Rows in order share more in L2.
  TK_FN void from_queue(u32 number, const u32* grid) {
    const u32 columns = grid[0], rows = grid[1] * grid[2];
    if (number >= columns * rows) return;
    const u32 last_rows = tk::min(2 * block_count() / columns + 1, rows), late = number - (rows - last_rows) * columns;
    const bool is_late = HAS_UNEVEN_ROWS && (i32)late >= 0;
    const u32 position = is_late ? late : number, side = is_late ? last_rows : columns;
    const u32 slow = position / side, fast = position % side;
    locate(is_late ? slow : fast, is_late ? rows - last_rows + fast : slow, grid);
  }

  // Every other round is dealt backwards, which evens out programs whose cost grows with their id.
  TK_FN void dealt(const u32* grid) {
    const u64 number = round * block_count() + (round % 2 ? block_count() - 1 - block_id<0>() : block_id<0>());
    const u64 plane = (u64)grid[0] * grid[1];
    if (mul_high(plane, (u64)grid[2]) == 0 && number >= plane * grid[2]) return;
    if (number < grid[0]) id[0] = number;
    else locate(number % grid[0], number / grid[0], grid);
  }

  template <class Row> TK_FN void locate(u32 column, Row row, const u32* grid) {
    id[0] = column, id[1] = row % grid[1], id[2] = row / grid[1];
  }
};

// No tensor with a map is this long, so an origin past it may as well be here.
constexpr i64 FAR = 1 << 30;

TK_FN i32 coordinate(u64 origin) { return tk::clamp((i64)origin, -FAR, FAR); }

// In atomics.cuh, which a kernel has if it adds.
template <class T> TK_FN void add_atomically(T* at, T value);

template <Eviction = evict_normal, class T, int N> TK_FN void add(T* to, bool on, const Packed<T, N>& value) {
  if (!on) return;
  if constexpr (N == 1) add_atomically(to, value[0]);
  else add_global<N * sizeof(T)>(to, value.words);
}

// What the launch says of a map. A tensor that L2 cannot hold should not push out what is read again.
constexpr u32 IS_MAPPED = 1, EXCEEDS_L2 = 1 << 16;

// Stores a box of ROWS by COLUMNS that this warp has just written at `from`, or ADDS it. `at` is its
// origin on each axis of `tensor`; its rows step along the axis DOWN, and its columns along the last.
// On the axis CLIPPED, only `room` positions take part.
// Where TMA cannot clip it or reach it, the warp stores it itself.
template <int ROWS, int COLUMNS, int DOWN, bool ADDS, int CLIPPED = -1, class T, int RANK>
TK_FN void store_staged(const TensorMap& map, u32 uses, const Tensor<T, RANK>& tensor, i32 from, const u64 (&at)[RANK], i32 room = 0) {
  constexpr int ROW_BYTES = COLUMNS * sizeof(T);
  i32 coordinates[RANK + 2 * (CLIPPED >= 0)];
  bool fits = (uses & IS_MAPPED) && at[RANK - 1] * sizeof(T) % 16 == 0;
  TK_UNROLL for (int axis = 0; axis < RANK; axis++) {
    coordinates[RANK - 1 - axis] = at[axis];
    fits &= at[axis] < FAR;
  }
  if constexpr (CLIPPED >= 0) {
    constexpr i32 SIDE = CLIPPED == DOWN ? ROWS : 1;
    room = tk::clamp(room, 0, SIDE);
    coordinates[RANK] = at[CLIPPED] + room, coordinates[RANK + 1] = FAR, coordinates[RANK - 1 - CLIPPED] = FAR - room;
  }
  async_fence();
  sync_warp();
  if (TK_RARELY(!fits)) {
    TK_ROLLED for (i32 first = 0; first < ROWS * COLUMNS; first += 32) {
      const i32 i = first + thread_id() % 32;
      u64 offset = 0;
      bool is_inside = true;
      TK_UNROLL for (int axis = 0; axis < RANK; axis++) {
        const i32 within = axis == DOWN ? i / COLUMNS : axis == RANK - 1 ? i % COLUMNS : 0;
        offset += (at[axis] + within) * tensor.stride[axis];
        is_inside &= at[axis] + within < tensor.dim[axis] && (axis != CLIPPED || within < room);
      }
      const i32 byte = i * sizeof(T);
      const Packed<T, 1> element = read_shared<T>(from + (byte ^ (byte >> 3 & (ROW_BYTES - 16))));
      if constexpr (ADDS) add(advance(tensor.data, offset), is_inside, element);
      else store(advance(tensor.data, offset), is_inside, element);
    }
    sync_warp();
  }
  if (elect()) {
    if (fits && !ADDS && (uses & EXCEEDS_L2)) tma_store_evict_first(map, from, coordinates);
    else if (fits) tma_store<ADDS>(map, from, coordinates);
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
TK_FN void ping_pong_wait(const Launch& launch, i32 warp, u32 awaited = 0) {
  // `ping_pongs` is 0 or 1, so `awaited` changes nothing, but ptxas must compute it first.
  named_barrier_if<256>(launch.ping_pongs, (2 + warp / 4) | (awaited & launch.ping_pongs >> 1));
}
TK_FN void ping_pong_arrive(const Launch& launch, i32 warp) { named_arrive_if<256>(launch.ping_pongs, 3 - warp / 4); }

}  // namespace tk
