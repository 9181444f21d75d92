// The few instructions of users' inline PTX that the emulator knows.

#include <cmath>
#include <cstdlib>

#include "block.h"

namespace machine {
namespace {

float real(u32 word) { return __builtin_bit_cast(float, word); }
u32 word(float real) { return __builtin_bit_cast(u32, real); }

u32 permute_bytes(const u32* x) {
  u32 result = 0;
  for (u32 i = 0; i < 4; i++) {
    u32 selector = x[2] >> 4 * i;
    u8 byte = (x[0] | u64(x[1]) << 32) >> 8 * (selector & 7);
    result |= u32(selector & 8 ? u8(int8_t(byte) >> 7) : byte) << 8 * i;
  }
  return result;
}

u32 look_up_bits(const u32* x) {
  u32 result = 0;
  for (u32 row = 0; row < 8; row++) {
    u32 matches = (row & 4 ? x[0] : ~x[0]) & (row & 2 ? x[1] : ~x[1]) & (row & 1 ? x[2] : ~x[2]);
    if (x[3] >> row & 1) result |= matches;
  }
  return result;
}

struct Instruction {
  const char* spellings;  // each between spaces
  u32 (*run)(const u32* x);
};

#define RETURNS(value) [](const u32* x) -> u32 { return value; }
const Instruction INSTRUCTIONS[] = {
    {" tanh.approx.f32 ", RETURNS(word(std::tanh(real(x[0]))))},
    {" ex2.approx.f32 ", RETURNS(word(std::exp2(real(x[0]))))},
    {" ex2.approx.ftz.f32 ", RETURNS(word(flush_subnormal(std::exp2(real(x[0])))))},
    {" lg2.approx.f32 ", RETURNS(word(std::log2(real(x[0]))))},
    {" sqrt.approx.f32 sqrt.rn.f32 ", RETURNS(word(std::sqrt(real(x[0]))))},
    {" rcp.approx.f32 rcp.rn.f32 ", RETURNS(word(1 / real(x[0])))},
    {" add.f32 add.rn.f32 ", RETURNS(word(real(x[0]) + real(x[1])))},
    {" mul.f32 mul.rn.f32 ", RETURNS(word(real(x[0]) * real(x[1])))},
    {" fma.rn.f32 ", RETURNS(word(std::fma(real(x[0]), real(x[1]), real(x[2]))))},
    {" mov.b32 mov.u32 mov.s32 mov.f32 ", RETURNS(x[0])},
    {" add.u32 add.s32 ", RETURNS(x[0] + x[1])},
    {" mad.lo.u32 mad.lo.s32 ", RETURNS(x[0] * x[1] + x[2])},
    {" popc.b32 ", RETURNS(__builtin_popcount(x[0]))},
    {" prmt.b32 ", permute_bytes},
    {" lop3.b32 ", look_up_bits},
};

const Instruction* named(const char* name, size_t length) {
  for (const Instruction& instruction : INSTRUCTIONS) {
    for (const char* at = instruction.spellings; at[1]; at = strchr(at + 1, ' ')) {
      if (!strncmp(at + 1, name, length) && at[1 + length] == ' ') return &instruction;
    }
  }
  return nullptr;
}

}  // namespace

u64 interpret(const char* text, const u64* inputs, u32 count) {
  size_t length = strcspn(text, " ");
  const Instruction* instruction = named(text, length);
  const char* rest = text + length;
  if (instruction && !strncmp(rest, " %0", 3)) {
    u32 x[4] = {};
    rest += 3;
    for (u32 i = 0; i < 4 && *rest == ','; i++) {
      rest += strspn(rest, ", ");
      bool is_input = *rest == '%';
      char* end;
      u64 number = strtoull(rest + is_input, &end, 0);
      if (is_input && (number == 0 || number > count)) break;
      x[i] = is_input ? inputs[number - 1] : number;
      rest = end;
    }
    if (!strcmp(rest, ";")) return instruction->run(x);
  }
  fail("not emulated: the inline PTX `%s`", text);
}

}  // namespace machine
