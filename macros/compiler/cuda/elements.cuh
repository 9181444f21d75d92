// Casts and element-wise operations, with Rust's meaning. Halves reach the arithmetic as f32.

namespace tk {

template <class T> constexpr bool is_float = same<T, f32> || same<T, f64>;
template <class T> constexpr bool is_half = same<T, f16> || same<T, bf16>;
template <class T> constexpr bool is_fp8 = same<T, f8e4m3> || same<T, f8e5m2>;
template <class T> constexpr bool is_signed = same<T, i8> || same<T, i16> || same<T, i32> || same<T, i64>;
template <class T> constexpr u32 WIDTH = 8 * sizeof(T);

template <int BYTES> struct Sized { typedef u32 Word; };
template <> struct Sized<8> { typedef u64 Word; };
// The unsigned type of at least 32 bits that holds a T, and in which its arithmetic wraps.
template <class T> using Word = typename Sized<sizeof(T)>::Word;

template <class T> constexpr Word<T> ALL_ONES = ~Word<T>(0) >> (8 * sizeof(Word<T>) - WIDTH<T>);
template <class T> constexpr T GREATEST = (T)(ALL_ONES<T> >> is_signed<T>);
template <class T> constexpr T LEAST = (T)~GREATEST<T>;

template <class T> TK_FN Word<T> to_bits(T x) {
  if constexpr (is_float<T>) return float_bits(x);
  else if constexpr (is_half<T> || is_fp8<T>) return x.bits;
  else return (Word<T>)x & ALL_ONES<T>;
}

// Ignores the bits past T's width.
template <class T> TK_FN T from_bits(Word<T> bits) {
  if constexpr (is_float<T>) return bits_float(bits);
  else if constexpr (is_half<T>) return {(u16)bits};
  else if constexpr (is_fp8<T>) return {(u8)bits};
  else if constexpr (same<T, bool>) return (u8)bits != 0;
  else return (T)bits;
}

template <class T> TK_FN f32 widen_fp8(T x);
template <class T> TK_FN T narrow_fp8(f32 x);

template <class To, class From> TK_FN To cast(From x) {
  if constexpr (same<To, From>) return x;
  else if constexpr (same<From, f16>) return cast<To>(widen(x));
  else if constexpr (same<From, bf16>) return cast<To>(bits_float((u32)x.bits << 16));
  else if constexpr (is_fp8<From>) return cast<To>(widen_fp8(x));
  else if constexpr (is_half<To>) return {(u16)narrow_pair<To>((f32)x, 0.0f)};
  else if constexpr (is_fp8<To>) return narrow_fp8<To>((f32)x);
  else if constexpr (!is_float<From> || is_float<To> || same<To, bool>) return (To)x;
  else if constexpr (sizeof(To) >= 4) return x != x ? 0 : truncate<To>(x);
  else {
    const i32 wide = cast<i32>(x);
    return wide < LEAST<To> ? LEAST<To> : wide > GREATEST<To> ? GREATEST<To> : (To)wide;
  }
}

template <class T> TK_FN T select(bool which, T yes, T no) { return which ? yes : no; }
template <class T> TK_FN T wrapping_add(T a, T b) { return (T)((Word<T>)a + (Word<T>)b); }
template <class T> TK_FN T wrapping_sub(T a, T b) { return (T)((Word<T>)a - (Word<T>)b); }
template <class T> TK_FN T wrapping_mul(T a, T b) { return (T)((Word<T>)a * (Word<T>)b); }
template <class T> TK_FN T neg(T x) { if constexpr (is_float<T>) return -x; else return wrapping_sub<T>(0, x); }
template <class T> TK_FN T invert(T x) { return (T)~x; }
template <class T> TK_FN T shl(T x, T by) { return (T)((Word<T>)x << (by & (WIDTH<T> - 1))); }
template <class T> TK_FN T shr(T x, T by) { return (T)(x >> (by & (WIDTH<T> - 1))); }

// 1 stands in for an integer divisor of zero, which has been reported already, and for -1, which
// can overflow. With no branch round them, a quotient and its remainder share their work.
template <class T> TK_FN T divisor(T b) { return b == 0 || (is_signed<T> && b == (T)-1) ? 1 : b; }
template <class T> TK_FN T div(T a, T b) {
  if constexpr (is_float<T>) return a / b;
  else return (T)((is_signed<T> && b == (T)-1 ? neg(a) : a) / divisor(b));
}
template <class T> TK_FN T rem(T a, T b) {
  if constexpr (is_float<T>) return ::fmod(a, b);
  else return (T)(a % divisor(b));
}

template <class T> TK_FN T min(T a, T b) { if constexpr (is_float<T>) return float_min(a, b); else return a < b ? a : b; }
template <class T> TK_FN T max(T a, T b) { if constexpr (is_float<T>) return float_max(a, b); else return a > b ? a : b; }
template <class T> TK_FN T minimum(T a, T b) { if constexpr (is_float<T>) return float_minimum(a, b); else return tk::min(a, b); }
template <class T> TK_FN T maximum(T a, T b) { if constexpr (is_float<T>) return float_maximum(a, b); else return tk::max(a, b); }
template <class T> TK_FN T clamp(T x, T low, T high) { return x < low ? low : x > high ? high : x; }
template <class T> TK_FN T abs(T x) { if constexpr (is_float<T>) return ::fabs(x); else return x < 0 ? neg(x) : x; }

template <class T> TK_FN T signum(T x) {
  if constexpr (is_float<T>) return x != x ? x : ::copysign((T)1, x);
  else return (T)((x > 0) - (x < 0));
}

template <class T> TK_FN T div_euclid(T a, T b) {
  T quotient = tk::div(a, b);
  if constexpr (is_float<T>) quotient = ::trunc(quotient);
  return tk::rem(a, b) < 0 ? (T)(b > 0 ? quotient - 1 : quotient + 1) : quotient;
}
template <class T> TK_FN T rem_euclid(T a, T b) {
  const T left = tk::rem(a, b);
  if constexpr (is_float<T>) return left < 0 ? left + tk::abs(b) : left;
  else return left < 0 ? wrapping_add(left, tk::abs(b)) : left;
}

template <class T> TK_FN T div_ceil(T a, T b) {
  const T left = tk::rem(a, b);
  return (T)(tk::div(a, b) + (left != 0 && (left > 0) == (b > 0)));
}
template <class T> TK_FN T next_multiple_of(T a, T b) { return wrapping_mul(div_ceil(a, b), b); }

template <class T> TK_FN T saturating_add(T a, T b) {
  const T sum = wrapping_add(a, b);
  return b < 0 ? (sum > a ? LEAST<T> : sum) : (sum < a ? GREATEST<T> : sum);
}
template <class T> TK_FN T saturating_sub(T a, T b) {
  const T difference = wrapping_sub(a, b);
  return b < 0 ? (difference < a ? GREATEST<T> : difference) : (a < (T)(LEAST<T> + b) ? LEAST<T> : difference);
}

template <class T> TK_FN T mul_high(T a, T b) {
  if constexpr (sizeof(T) == 8) return mul_high_64(a, b);
  else return (T)((u64)a * (u64)b >> WIDTH<T>);
}

template <class T> TK_FN T int_pow(T base, u32 exponent) {
  T product = 1;
  for (; exponent != 0; exponent >>= 1, base = wrapping_mul(base, base))
    if (exponent & 1) product = wrapping_mul(product, base);
  return product;
}

template <class T> TK_FN T rotate_left(T x, u32 by) {
  // ptxas makes one funnel shift of this form alone.
  if constexpr (sizeof(T) == 4) return (T)(((u64)to_bits(x) << 32 | to_bits(x)) << by % 32 >> 32);
  else return (T)(to_bits(x) << by % WIDTH<T> | to_bits(x) >> -by % WIDTH<T>);
}
template <class T> TK_FN T rotate_right(T x, u32 by) { return rotate_left(x, -by); }
template <class T> TK_FN T reverse_bits(T x) { return (T)(reverse_bits_64(to_bits(x)) >> (64 - WIDTH<T>)); }
template <class T> TK_FN u32 count_ones(T x) { return count_ones_64(to_bits(x)); }
template <class T> TK_FN u32 leading_zeros(T x) { return leading_zeros_64(to_bits(x)) - (64 - WIDTH<T>); }
template <class T> TK_FN u32 trailing_zeros(T x) { return leading_zeros(reverse_bits(x)); }

template <class T> TK_FN T recip(T x) { return 1 / x; }
template <class T> TK_FN T fract(T x) { return x - ::trunc(x); }
template <class T> TK_FN T sigmoid(T x) { return 1 / (1 + ::exp(-x)); }
template <class T> TK_FN bool is_nan(T x) { return x != x; }
template <class T> TK_FN bool is_finite(T x) { return x - x == 0; }
template <class T> TK_FN bool is_infinite(T x) { return !is_finite(x) && !is_nan(x); }
template <class T> TK_FN bool is_sign_negative(T x) { return to_bits(x) >> (WIDTH<T> - 1); }

// CUDA's is a little off, which at the greatest float can mean infinity.
template <class T> TK_FN T hypot(T a, T b) {
  const T x = ::fabs(a), y = ::fabs(b);
  return y < x * (T)1e-10 ? x : x < y * (T)1e-10 ? y : ::hypot(a, b);
}

template <class T> TK_FN T powi(T base, i32 exponent) {
  T product = 1;
  for (u32 left = tk::abs(exponent); left != 0; left >>= 1, base *= base)
    if (left & 1) product *= base;
  return exponent < 0 ? 1 / product : product;
}

}  // namespace tk
