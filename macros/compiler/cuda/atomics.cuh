// The atomics that the hardware lacks, built on compare-and-swap.

namespace tk {

template <class T> TK_FN T atomic_compare_and_swap(T* at, T expected, T value) {
  if constexpr (sizeof(T) == 2) return {compare_and_swap_bits((u16*)at, expected.bits, value.bits)};
  else return from_bits<T>(compare_and_swap_bits((Word<T>*)at, to_bits(expected), to_bits(value)));
}

template <class T, class Update> TK_FN T atomic_update(T* at, Update update) {
  // A guess, rather than a plain read that would race with other atomics.
  T guess = from_bits<T>(0);
  while (true) {
    const T old = atomic_compare_and_swap(at, guess, update(guess));
    if (to_bits(old) == to_bits(guess)) return old;
    guess = old;
  }
}

template <class T> TK_FN auto arithmetic(T x) { if constexpr (is_half<T>) return cast<f32>(x); else return x; }

template <class T> TK_FN T atomic_add(T* at, T value) {
  return atomic_update(at, [=](T old) { return cast<T>(arithmetic(old) + arithmetic(value)); });
}
template <class T> TK_FN void add_atomically(T* at, T value) { atomic_add(at, value); }
template <class T> TK_FN T atomic_min(T* at, T value) {
  return atomic_update(at, [=](T old) { return cast<T>(tk::min(arithmetic(old), arithmetic(value))); });
}
template <class T> TK_FN T atomic_max(T* at, T value) {
  return atomic_update(at, [=](T old) { return cast<T>(tk::max(arithmetic(old), arithmetic(value))); });
}
template <class T> TK_FN T atomic_swap(T* at, T value) {
  return atomic_update(at, [=](T) { return value; });
}

}  // namespace tk
