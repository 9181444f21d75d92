// `ldmatrix`, `stmatrix` and `mma.sync`. In every fragment, lane l holds part of row l / 4.

#include <algorithm>
#include <cmath>

#include "block.h"

namespace machine {
namespace {

struct Transfer {
  u16* halves;  // two for each 8 x 8 matrix
  u32 row_address;
};

u16& fragment_element(u32 matrix, u32 row, u32 column, bool transposed) {
  if (transposed) std::swap(row, column);
  return operands_of<Transfer>(row * 4 + column / 2).halves[matrix * 2 + column % 2];
}

// Drops the bits of `value` that are more than 13 places below `exponent`.
double shorten(double value, int exponent) { return std::ldexp(std::trunc(std::ldexp(value, 13 - exponent)), exponent - 13); }

// A model of what one fp8 `wgmma` makes of the sum so far and 32 products. It aligns them all to the
// greatest exponent, a product's being the sum of its factors', and truncates each, and the total.
double short_sum(double sum, const Factors& factors, Operand type, u32 row, u32 column) {
  const auto exponent = [&](double x) { return std::max(std::ilogb(x), type == Operand::e4m3 ? -6 : -14); };
  int greatest = sum == 0 ? -126 : std::ilogb(sum);
  for (u32 k = 0; k < 32; k++) {
    double a = factors.a[row][k], b = factors.b[k][column];
    if (a * b != 0) greatest = std::max(greatest, exponent(a) + exponent(b));
  }
  const double unit = std::ldexp(1, greatest - 13);
  double units = std::trunc(sum / unit);
  for (u32 k = 0; k < 32; k++) units += std::trunc(factors.a[row][k] * factors.b[k][column] / unit);
  return units == 0 ? 0 : shorten(units * unit, std::ilogb(units * unit));
}

}  // namespace

u32 bits_of(Operand type) {
  return type == Operand::tf32 ? 32 : type == Operand::f16 || type == Operand::bf16 ? 16 : 8;
}

double decode(Operand type, const void* element) {
  auto* bytes = static_cast<const u8*>(element);
  switch (type) {
    case Operand::f16: return widen(bytes[0] | bytes[1] << 8, F16);
    case Operand::bf16: return widen(bytes[0] | bytes[1] << 8, BF16);
    case Operand::tf32: return widen((bytes[1] | bytes[2] << 8 | bytes[3] << 16) >> 5, TF32);
    case Operand::e4m3: return widen(bytes[0], E4M3);
    case Operand::e5m2: return widen(bytes[0], E5M2);
    case Operand::i8: return int8_t(bytes[0]);
  }
  __builtin_unreachable();
}

void decode_a_fragment(Factors& factors, Operand type, u32 lane, const u32* fragment) {
  u32 size = bits_of(type) / 8;
  for (u32 byte = 0; byte < 16; byte += size) {
    u32 row = lane / 4 + byte / 4 % 2 * 8, k = (byte / 8 * 16 + lane % 4 * 4 + byte % 4) / size;
    factors.a[row][k] = decode(type, reinterpret_cast<const u8*>(fragment) + byte);
  }
}

void accumulate(const Factors& factors, Operand type, bool is_short, u32* const* accumulators_of, u32 first) {
  u32 depth = 256 / bits_of(type);
  for (u32 row = 0; row < 16; row++) {
    double sums[8] = {};
    for (u32 k = 0; k < depth; k++) {
      for (u32 column = 0; column < 8; column++) {
        sums[column] += factors.a[row][k] * factors.b[k][column];
      }
    }
    for (u32 column = 0; column < 8; column++) {
      u32& word = accumulators_of[row % 8 * 4 + column / 2][first + row / 8 * 2 + column % 2];
      if (type == Operand::i8) {
        word += u32(int(sums[column]));
      } else {
        double before = __builtin_bit_cast(float, word), sum = before + sums[column];
        if (is_short && std::isfinite(sum)) sum = short_sum(before, factors, type, row, column);
        word = __builtin_bit_cast(u32, float(sum));
      }
    }
  }
}

void load_matrices(u32* registers, u32 row_address, u32 count, bool transposed) {
  u16 halves[8];
  Transfer mine{halves, row_address};
  if (converge("ldmatrix", &mine)) {
    for (u32 lane = 0; lane < count * 8; lane++) {
      u16 row[8];
      u32 at = operands_of<Transfer>(lane).row_address;
      memcpy(row, read_shared(running_lanes()[lane].index, at, sizeof row), sizeof row);
      for (u32 j = 0; j < 8; j++) fragment_element(lane / 8, lane % 8, j, transposed) = row[j];
    }
  }
  memcpy(registers, halves, count * 4);
}

void store_matrices(u32 row_address, const u32* registers, u32 count, bool transposed) {
  u16 halves[8];
  memcpy(halves, registers, count * 4);
  Transfer mine{halves, row_address};
  if (!converge("stmatrix", &mine)) return;
  for (u32 lane = 0; lane < count * 8; lane++) {
    u16 row[8];
    for (u32 j = 0; j < 8; j++) row[j] = fragment_element(lane / 8, lane % 8, j, transposed);
    u32 at = operands_of<Transfer>(lane).row_address;
    write_shared(running_lanes()[lane].index, at, row, sizeof row);
  }
}

void mma(Operand type, void* d, const u32* a, const u32* b) {
  struct Fragments { void* d; const u32 *a, *b; } mine{d, a, b};
  if (!converge("mma", &mine)) return;

  Factors factors;
  u32* accumulators_of[LANES];
  u32 size = bits_of(type) / 8;
  for (u32 lane = 0; lane < LANES; lane++) {
    const Fragments& of = operands_of<Fragments>(lane);
    accumulators_of[lane] = static_cast<u32*>(of.d);
    decode_a_fragment(factors, type, lane, of.a);
    for (u32 byte = 0; byte < 8; byte += size) {
      u32 k = (byte / 4 * 16 + lane % 4 * 4 + byte % 4) / size;
      factors.b[k][lane / 4] = decode(type, reinterpret_cast<const u8*>(of.b) + byte);
    }
  }
  accumulate(factors, type, false, accumulators_of, 0);
}

}  // namespace machine
