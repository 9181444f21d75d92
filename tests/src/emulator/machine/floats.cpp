// Conversions to and from the narrow float formats. They share nothing with the CPU device's.

#include <cmath>

#include "block.h"

namespace machine {
namespace {

int bias(Format format) { return (1 << (format.exponent_bits - 1)) - 1; }
u32 sign_bit(Format format) { return 1u << (format.exponent_bits + format.fraction_bits); }

u32 largest_finite(Format format) {
  return sign_bit(format) - 1 - (format.has_infinity ? 1u << format.fraction_bits : 1);
}

double power_of_two(int exponent) { return __builtin_bit_cast(double, u64(exponent + 1023) << 52); }

}  // namespace

u32 round_to_tf32(u32 bits) {
  return std::isnan(__builtin_bit_cast(float, bits)) ? 0x7fffe000 : (bits + 0xfff + (bits >> 13 & 1)) & ~0x1fffu;
}

float flush_subnormal(float value) {
  return std::fpclassify(value) == FP_SUBNORMAL ? std::copysign(0.0f, value) : value;
}

float widen(u32 bits, Format format) {
  u32 magnitude = bits & (sign_bit(format) - 1), one = 1u << format.fraction_bits;
  float value;
  if (magnitude > largest_finite(format)) {
    value = format.has_infinity && magnitude % one == 0 ? INFINITY : NAN;
  } else {
    int field = magnitude >> format.fraction_bits;
    u32 significand = (magnitude & (one - 1)) + (field ? one : 0);
    value = significand * power_of_two((field ? field : 1) - bias(format) - format.fraction_bits);
  }
  return bits & sign_bit(format) ? -value : value;
}

u32 narrow(double value, Format format, bool saturate) {
  if (std::isnan(value)) return sign_bit(format) - 1;
  u32 sign = std::signbit(value) ? sign_bit(format) : 0, largest = largest_finite(format);
  int exponent = int(__builtin_bit_cast(u64, value) >> 52 & 0x7ff) - 1023;
  u32 magnitude = largest + 1;
  if (exponent <= bias(format) + 1) {
    if (exponent < 1 - bias(format)) exponent = 1 - bias(format);
    // A significand that rounds up to 2 carries into the exponent's field.
    double significand = std::rint(std::fabs(value) * power_of_two(format.fraction_bits - exponent));
    magnitude = (u32(exponent + bias(format) - 1) << format.fraction_bits) + u32(significand);
  }
  return sign | (magnitude <= largest ? magnitude : largest + !saturate);
}

}  // namespace machine
