// A row that starts off 16 bytes, held in a tile that is rotated so that its vectors are aligned.
// Element `e` of the tile is element `(e + turn) % SIZE` of the row.

namespace tk {

// The elements of a row that take part. It lies within the tile, unless it is empty.
struct Span {
  i32 start, end;

  TK_FN bool has(i32 first, i32 count) const { return first >= start && first + count <= end; }
  TK_FN bool covers(Span other) const { return other.start >= other.end || (other.start >= start && other.end <= end); }
  TK_FN Span operator&(Span other) const { return {tk::max(start, other.start), tk::min(end, other.end)}; }
};

// A thread's COUNT vectors. `number` and `value` are functions of a vector's index: the first gives the
// number of its first element in the tile.
template <class T, int COUNT, Eviction EVICT, int SIZE> struct Rotated {
  static constexpr int N = 16 / sizeof(T);
  using Vector = Packed<T, N>;

  // `masked` is the same in every element.
  template <class P, class Number, class Value> static TK_FN Packed<T, COUNT * N> load(P* row, i32 turn, Span span, Number number, Value masked) {
    Packed<T, COUNT * N> tile;
    P* const from = advance(row, number(0) + turn);
    TK_UNROLL for (i32 i = 0; i < COUNT; i++) tile.set(i * N, tk::load<EVICT>(advance(from, number(i) - number(0)), span.has(number(i) + turn, N), masked(0)));
    each_broken(turn, span, number, [&](i32 i, Broken broken) {
      const Vector vector = pack<N>([&](int j) { return tk::load<EVICT>(broken.address(row, j), broken.has(j), masked(0).template get<1>(0))[0]; });
      // The tile holds `masked` there. Were those registers dead, ptxas would reuse them, and so wait for the loads above.
      TK_UNROLL for (i32 w = 0; w < 4 * COUNT; w++) if (w / 4 == i) tile.words[w] ^= masked(0).words[w % 4] ^ vector.words[w % 4];
    });
    return tile;
  }

  template <class Number, class Value> static TK_FN void store(T* row, i32 turn, Span span, Number number, Value value) {
    Packed<T, COUNT * N> tile;
    T* const to = advance(row, number(0) + turn);
    TK_UNROLL for (i32 i = 0; i < COUNT; i++) {
      tile.set(i * N, value(i));
      tk::store<EVICT>(advance(to, number(i) - number(0)), span.has(number(i) + turn, N), tile.template get<N>(i * N));
    }
    each_broken(turn, span, number, [&](i32 i, Broken broken) {
      Vector vector = tile.template get<N>(0);
      TK_UNROLL for (i32 w = 4; w < 4 * COUNT; w++) vector.words[w % 4] = select(w / 4 == i, tile.words[w], vector.words[w % 4]);
      TK_UNROLL for (int j = 0; j < N; j++) tk::store<EVICT>(broken.address(row, j), broken.has(j), vector.template get<1>(j));
    });
  }

  // A vector that wraps round or crosses an end of the span, and so goes by elements.
  struct Broken {
    i32 first;
    Span span;
    bool is_full;

    TK_FN i32 origin(int j) const { return first + j < SIZE ? first : first - SIZE; }
    TK_FN bool has(int j) const { return is_full || span.has(origin(j) + j, 1); }
    template <class P> TK_FN P* address(P* row, int j) const { return advance(advance(row, (i64)origin(j)), j); }
  };

  // Calls `work` with the index of each such vector. A barrier may wait for the thread that has one, so
  // the usual case, of only the tile's last vector, has a short path of its own.
  template <class Number, class Work> static TK_FN void each_broken(i32 turn, Span span, Number number, Work work) {
    if (TK_MOSTLY(span.has(number(0) + turn, number(COUNT - 1) - number(0) + N))) return;
    if (span.has(0, SIZE) && turn < N) return work(COUNT - 1, Broken{number(COUNT - 1) + turn, span, true});
    const auto is_broken = [&](i32 i) {
      const i32 first = number(i) + turn;
      return (first + N > SIZE || (first < span.end && first + N > span.start)) && !span.has(first, N);
    };
    bool has_any = false;
    TK_UNROLL for (i32 i = 0; i < COUNT; i++) has_any |= is_broken(i);
    if (!has_any) return;
    TK_ROLLED for (i32 i = 0; i < COUNT; i++) if (is_broken(i)) work(i, Broken{number(i) + turn, span, false});
  }
};

}  // namespace tk
