// `ldmatrix`, `stmatrix` and `mma.sync`. In every fragment, lane l holds part of row l / 4.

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

u32 bits_of(Operand type) {
  return type == Operand::tf32 ? 32 : type == Operand::f16 || type == Operand::bf16 ? 16 : 8;
}

double decode(Operand type, u32 word, u32 position) {
  u32 bits = word >> position * bits_of(type);
  switch (type) {
    case Operand::f16: return widen(bits & 0xffff, F16);
    case Operand::bf16: return widen(bits & 0xffff, BF16);
    case Operand::tf32: return widen(bits >> 13, TF32);
    case Operand::e4m3: return widen(bits & 0xff, E4M3);
    case Operand::e5m2: return widen(bits & 0xff, E5M2);
    case Operand::i8: return int8_t(bits);
  }
  __builtin_unreachable();
}

}  // namespace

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

  u32 per_word = 32 / bits_of(type);
  double left[16][32], right[32][8];
  for (u32 lane = 0; lane < LANES; lane++) {
    const Fragments& of = operands_of<Fragments>(lane);
    for (u32 half = 0; half < 2; half++) {
      for (u32 i = 0; i < per_word; i++) {
        u32 k = (half * 4 + lane % 4) * per_word + i;
        left[lane / 4][k] = decode(type, of.a[half * 2], i);
        left[lane / 4 + 8][k] = decode(type, of.a[half * 2 + 1], i);
        right[k][lane / 4] = decode(type, of.b[half], i);
      }
    }
  }
  double sums[16][8] = {};
  for (u32 row = 0; row < 16; row++) {
    for (u32 k = 0; k < 8 * per_word; k++) {
      for (u32 column = 0; column < 8; column++) sums[row][column] += left[row][k] * right[k][column];
    }
  }
  for (u32 lane = 0; lane < LANES; lane++) {
    void* accumulator = operands_of<Fragments>(lane).d;
    for (u32 i = 0; i < 4; i++) {
      double sum = sums[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
      if (type == Operand::i8) {
        static_cast<u32*>(accumulator)[i] += u32(int(sum));
      } else {
        static_cast<float*>(accumulator)[i] += sum;
      }
    }
  }
}

}  // namespace machine
