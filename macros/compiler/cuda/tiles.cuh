// A thread's share of a tile, and its moves to and from memory and other lanes.

namespace tk {

// N elements as they lie in memory. Narrow ones stay packed until they are used, so that a load
// need not wait for its data. Every index must be a constant once loops are unrolled.
template <class T, int N> struct Packed {
  static constexpr int SIZE = sizeof(T);
  u32 words[(N * SIZE + 3) / 4];

  TK_FN u32* from(int i) { return words + i * SIZE / 4; }
  TK_FN const u32* from(int i) const { return words + i * SIZE / 4; }

  TK_FN T operator[](int i) const {
    if constexpr (SIZE == 8) return from_bits<T>(words[2 * i] | (u64)words[2 * i + 1] << 32);
    else return from_bits<T>(*from(i) >> i * SIZE % 4 * 8);
  }

  // The elements of one word must be set in order.
  TK_FN void set(int i, T x) {
    const int shift = i * SIZE % 4 * 8;
    *from(i) = shift == 0 ? (u32)to_bits(x) : *from(i) | (u32)to_bits(x) << shift;
    if constexpr (SIZE == 8) words[2 * i + 1] = to_bits(x) >> 32;
  }

  // Sets the COUNT elements from `i` on, of which `part` holds nothing else.
  template <int COUNT> TK_FN void set(int i, const Packed<T, COUNT>& part) {
    const int shift = i * SIZE % 4 * 8;
    TK_UNROLL for (int w = 0; w < (COUNT * SIZE + 3) / 4; w++)
      from(i)[w] = shift == 0 ? part.words[w] : from(i)[w] | part.words[w] << shift;
  }

  // Moves the COUNT elements from `i` on down by one, and puts `last` after them. With `pop`, this
  // lets a rolled loop go through a vector. The vector is a whole number of words.
  template <int COUNT> TK_FN void push(int i, const Packed<T, 1>& last) {
    constexpr int WORDS = COUNT * SIZE / 4;
    u32* const own = from(i);
    TK_UNROLL for (int w = 0; w < WORDS; w++) {
      const u32 next = w + 1 < WORDS ? own[w + 1] : last.words[0];
      if constexpr (SIZE == 8) own[w] = w < 2 ? own[w + 2] : last.words[w - 2];
      else if constexpr (SIZE == 4) own[w] = next;
      else own[w] = own[w] >> 8 * SIZE | next << (32 - 8 * SIZE);
    }
  }

  template <int COUNT> TK_FN Packed<T, 1> pop(int i) {
    const Packed<T, 1> first = get<1>(i);
    push<COUNT>(i, {});
    return first;
  }

  template <int COUNT> TK_FN Packed<T, COUNT> get(int i) const {
    Packed<T, COUNT> part;
    TK_UNROLL for (int w = 0; w < (COUNT * SIZE + 3) / 4; w++) part.words[w] = from(i)[w] >> i * SIZE % 4 * 8;
    return part;
  }
};

template <int N, class Element> TK_FN auto pack(Element element) {
  Packed<decltype(element(0)), N> packed;
  TK_UNROLL for (int j = 0; j < N; j++) packed.set(j, element(j));
  return packed;
}

template <int N, class T> TK_FN Packed<T, N> repeat(T x) {
  Packed<T, N> packed;
  TK_UNROLL for (int j = 0; j < N; j++) packed.set(j, x);
  return packed;
}

template <class T> constexpr bool is_const = false;
template <class T> constexpr bool is_const<const T> = true;

template <int N, class T> TK_FN bool is_aligned(const T* at) { return (u64)at % (N * sizeof(T)) == 0; }

// How many elements lie from `at` to the next multiple of 16 bytes.
template <class T> TK_FN i32 misalignment(const T* at) { return -(u32)(u64)at % 16 / sizeof(T); }

// A masked element's offset may be anything, so this wraps where `+` would be undefined.
template <class T> TK_FN T* advance(T* data, u64 offset) { return (T*)((u64)data + offset * sizeof(T)); }

// The N elements at `from` if `on`, else `masked`.
template <Eviction EVICT = evict_normal, class P, class T, int N> TK_FN Packed<T, N> load(P* from, bool on, Packed<T, N> masked) {
  load_global<N * sizeof(T), is_const<P>, EVICT>(masked.words, from, on);
  return masked;
}

template <Eviction EVICT = evict_normal, class T, int N> TK_FN void store(T* to, bool on, const Packed<T, N>& value) {
  store_global<N * sizeof(T), EVICT>(to, value.words, on);
}

// Fetches into L2 the aligned vectors among the first `length` elements of `row`.
template <Eviction EVICT, class T> TK_FN void prefetch_row(const T* row, i32 length) {
  const i32 head = misalignment(row), bytes = (tk::max(length, 0) - head) * (i32)sizeof(T) & -16;
  if (bytes > 0) prefetch_global<EVICT>(advance(row, head), bytes);
}

template <class T, int N = 1> TK_FN Packed<T, N> read_shared(i32 offset) {
  Packed<T, N> value;
  load_shared<N * sizeof(T)>(value.words, offset);
  return value;
}

template <class T, int N> TK_FN void write_shared(i32 offset, const Packed<T, N>& value) {
  store_shared<N * sizeof(T)>(offset, value.words);
}

template <class T> TK_FN T shuffle(T x, i32 lane) {
  Packed<T, 1> packed = repeat<1>(x);
  TK_UNROLL for (u32& word : packed.words) word = shuffle_word(word, lane);
  return packed[0];
}

template <class T> TK_FN T shuffle_xor(T x, i32 mask) {
  Packed<T, 1> packed = repeat<1>(x);
  TK_UNROLL for (u32& word : packed.words) word = shuffle_word_xor(word, mask);
  return packed[0];
}

TK_FN void report(const Launch& launch, u32 fault) { record_fault(launch, (u64)launch.kernel << 32 | fault); }

}  // namespace tk
