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

// The 16 bytes from byte `by` on, of `low` and then `high`. `by` is below 16.
template <class T, int N> TK_FN Packed<T, N> shifted(const Packed<T, N>& low, const Packed<T, N>& high, u32 by) {
  u32 words[8];
  TK_UNROLL for (int w = 0; w < 4; w++) words[w] = low.words[w], words[w + 4] = high.words[w];
  TK_UNROLL for (int w = 0; w < 6; w++) words[w] = select(by & 8, words[w + 2], words[w]);
  TK_UNROLL for (int w = 0; w < 5; w++) words[w] = select(sizeof(T) < 8 && by & 4, words[w + 1], words[w]);
  Packed<T, N> result;
  TK_UNROLL for (int w = 0; w < 4; w++) result.words[w] = sizeof(T) < 4 ? funnel_right(words[w], words[w + 1], 8 * by) : words[w];
  return result;
}

template <Eviction EVICT, class T, int N> TK_FN Packed<T, N> load_shifted(const T* from, i32 length, const Packed<T, N>& masked) {
  const u32 by = (u64)from % 16;
  const T* const aligned = (const T*)((u64)from & ~15ull);
  const Packed<T, N> low = load<EVICT>(aligned, length > 0, masked);
  Packed<T, N> value = shifted(low, load<EVICT>(advance(aligned, N), length > 0, masked), by);
  if (TK_RARELY(length < N)) {
    TK_UNROLL for (int w = 0; w < 4; w++) {
      const u32 kept = (1ull << 8 * tk::clamp(length * (i32)sizeof(T) - 4 * w, 0, 4)) - 1;
      value.words[w] = (value.words[w] & kept) | (masked.words[w] & ~kept);
    }
  }
  return value;
}

// For a whole warp, in which each run of LANES lanes has vectors that lie end to end. A lane stores
// the aligned vector in which its own ends. The last lane's holds the two ends of the run, of which
// the first N lanes store an element each.
template <int LANES, Eviction EVICT, class T, int N> TK_FN void store_shifted(T* to, i32 length, const Packed<T, N>& value) {
  if (TK_RARELY(warp_any(length < N))) {
    TK_UNROLL for (int j = 0; j < N; j++) store<EVICT>(advance(to, j), j < length, value.template get<1>(j));
    return;
  }
  const i32 lane = thread_id() % LANES, first = thread_id() % 32 - lane;
  const u32 head = -(u64)to % 16;
  Packed<T, N> next, ends;
  TK_UNROLL for (int w = 0; w < 4; w++) next.words[w] = shuffle_word(value.words[w], first + (lane + 1) % LANES);
  const Packed<T, N> whole = shifted(value, next, head);
  store<EVICT>((T*)((u64)to + head), lane < LANES - 1, whole);

  TK_UNROLL for (int w = 0; w < 4; w++) ends.words[w] = shuffle_word(whole.words[w], first + LANES - 1);
  const i32 byte = lane % N * sizeof(T), at = head + byte + (head + byte < 16 ? 16 * (LANES - 1) : -16);
  store<EVICT>((T*)((u64)to + (at - 16 * lane)), lane < N, shifted(ends, ends, byte).template get<1>(0));
}

}  // namespace tk
