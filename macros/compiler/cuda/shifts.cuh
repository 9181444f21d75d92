// Vectors of 16 bytes at any element's address. Memory is reached by aligned ones, which are shifted
// in registers. Only the first `length` elements of each take part.

namespace tk {

// Where in an argument a vector can start, if both the aligned ones under it are to be inside too.
struct Interior {
  u64 first, count;

  TK_FN Interior(const void* data, u64 bytes) : first((u64)data + 15), count(tk::max(bytes, 46ull) - 46) {}
  template <class T> TK_FN Interior(const Slice<T>& slice) : Interior(slice.data, slice.dim[0] * sizeof(T)) {}
  template <class T, int RANK> TK_FN Interior(const Tensor<T, RANK>& tensor) : Interior(tensor.data, span(tensor) * sizeof(T)) {}

  template <class T, int RANK> static TK_FN u64 span(const Tensor<T, RANK>& tensor) {
    u64 elements = 1;
    TK_UNROLL for (int axis = 0; axis < RANK; axis++) elements += (tensor.dim[axis] - 1) * tensor.stride[axis];
    return elements;
  }

  TK_FN bool has(const void* at) const { return (u64)at - first < count; }
};

// Calls `work` with the whole words in `by` bytes, as a constant. Where a warp's vectors are all ALIKE in
// that, this branch costs less than choosing among registers.
template <bool ALIKE, class Work> TK_FN void with_words(u32 by, Work work) {
  if (!ALIKE || by < 8) !ALIKE || by < 4 ? work(0) : work(1);
  else by < 12 ? work(2) : work(3);
}

// The 16 bytes from byte `by` on, of `low` and then `high`. `by` is below 16, and has `count` whole words.
template <class T, int N> TK_FN Packed<T, N> shifted(const Packed<T, N>& low, const Packed<T, N>& high, u32 by, u32 count) {
  u32 words[8];
  TK_UNROLL for (int w = 0; w < 4; w++) words[w] = low.words[w], words[w + 4] = high.words[w];
  TK_UNROLL for (int w = 0; w < 6; w++) words[w] = select(count & 2, words[w + 2], words[w]);
  TK_UNROLL for (int w = 0; w < 5; w++) words[w] = select(count & 1, words[w + 1], words[w]);
  Packed<T, N> result;
  TK_UNROLL for (int w = 0; w < 4; w++) result.words[w] = sizeof(T) < 4 ? funnel_right(words[w], words[w + 1], 8 * by) : words[w];
  return result;
}

// A thread's COUNT vectors.
template <class T, int COUNT, Eviction EVICT, bool ALIKE> struct Shifts {
  static constexpr int N = 16 / sizeof(T), GROUP = COUNT < 4 ? COUNT : 4;
  using Vector = Packed<T, N>;

  // Whether `load` keeps to the argument. `address`, `length` and the like are functions of a vector's
  // number. If the tile is known to lie in `reach` elements from `base`, one test serves most tiles.
  template <class Address, class Length> static TK_FN bool can_load(Interior interior, const T* base, u32 reach, Address address, Length length) {
    if (reach > 0 && TK_MOSTLY(interior.has(base) && interior.has(advance(base, reach)))) return true;
    bool can = true;
    TK_UNROLL for (i32 i = 0; i < COUNT; i++) can &= length(i) <= 0 || interior.has(address(i));
    return can;
  }

  // The first aligned vector of each is asked for at once. The second is a neighbour's first, so it can
  // wait, and take few registers.
  template <class Address, class Length, class Masked> static TK_FN Packed<T, COUNT * N> load(Address address, Length length, Masked masked) {
    const auto by = [&](i32 i) { return (u32)(u64)address(ALIKE ? 0 : i) % 16; };
    const auto aligned = [&](i32 i, i32 further) {
      return tk::load<EVICT>(advance((const T*)((u64)address(i) - by(i)), further), length(i) > 0, Vector{});
    };
    Packed<T, COUNT * N> tile;
    bool is_short = false;
    TK_UNROLL for (i32 i = 0; i < COUNT; i++) tile.set(i * N, aligned(i, 0)), is_short |= length(i) < N;
    constexpr int STEP = COUNT > GROUP ? 2 : COUNT;
    TK_UNROLL for (i32 first = 0; first < COUNT; first += STEP) {
      Vector high[STEP];
      TK_UNROLL for (i32 n = 0; n < STEP; n++) high[n] = aligned(first + n, N);
      with_words<ALIKE>(by(0), [&](i32 words) {
        TK_UNROLL for (i32 i = first; i < first + STEP; i++) tile.set(i * N, shifted(tile.template get<N>(i * N), high[i - first], by(i), ALIKE ? words : by(i) / 4));
      });
    }
    if (TK_RARELY(is_short)) {
      TK_UNROLL for (i32 i = 0; i < COUNT; i++) tile.set(i * N, cut(tile.template get<N>(i * N), length(i), masked(i)));
    }
    return tile;
  }

  // For a whole warp, in which each run of LANES lanes has vectors that lie end to end. A lane stores
  // some of its neighbours' elements, so the warp is synchronised on both sides.
  template <int LANES, class Address, class Length, class Value> static TK_FN void store(Address address, Length length, Value value) {
    sync_warp();
    TK_UNROLL for (i32 first = 0; first < COUNT; first += GROUP) {
      const auto head = [&](i32 i) { return -(u32)(u64)address(ALIKE ? 0 : i) % 16; };
      bool is_short = false;
      TK_UNROLL for (i32 i = first; i < first + GROUP; i++) is_short |= length(i) < N;
      if (TK_MOSTLY(!warp_any(is_short))) {
        with_words<ALIKE>(head(0), [&](i32 words) {
          TK_UNROLL for (i32 i = first; i < first + GROUP; i++) store_whole<LANES>(address(i), value(i), head(i), ALIKE ? words : -1);
        });
        continue;
      }
      TK_UNROLL for (i32 i = first; i < first + GROUP; i++) {
        if (!warp_any(length(i) < N)) {
          store_whole<LANES>(address(i), value(i), head(i), -1);
        } else if (length(i) > 0) {
          TK_UNROLL for (int j = 0; j < N; j++) tk::store<EVICT>(advance(address(i), j), j < length(i), value(i).template get<1>(j));
        }
      }
    }
    sync_warp();
  }

  static TK_FN Vector cut(Vector vector, i32 length, const Vector& masked) {
    TK_UNROLL for (int w = 0; w < 4; w++) {
      const u32 kept = (1ull << 8 * tk::clamp(length * (i32)sizeof(T) - 4 * w, 0, 4)) - 1;
      vector.words[w] = (vector.words[w] & kept) | (masked.words[w] & ~kept);
    }
    return vector;
  }

  // A lane stores the aligned vector in which its own ends, `head` bytes on. The last lane's holds
  // the two ends of the run, of which the first N lanes store an element each. `words` is from
  // `with_words`, or negative.
  template <int LANES> static TK_FN void store_whole(T* to, const Vector& value, u32 head, i32 words) {
    const i32 lane = thread_id() % LANES, first = thread_id() % 32 - lane;
    Vector next = value, ends;
    TK_UNROLL for (int w = 0; w < 4; w++) if (words < 0 || w <= words) next.words[w] = shuffle_word(value.words[w], first + (lane + 1) % LANES);
    const Vector whole = shifted(value, next, head, words < 0 ? head / 4 : words);
    tk::store<EVICT>((T*)((u64)to + head), lane < LANES - 1, whole);

    TK_UNROLL for (int w = 0; w < 4; w++) ends.words[w] = shuffle_word(whole.words[w], first + LANES - 1);
    const i32 byte = lane % N * sizeof(T), at = head + byte + (head + byte < 16 ? 16 * (LANES - 1) : -16);
    tk::store<EVICT>((T*)((u64)to + (at - 16 * lane)), lane < N, shifted(ends, ends, byte, byte / 4).template get<1>(0));
  }
};

}  // namespace tk
