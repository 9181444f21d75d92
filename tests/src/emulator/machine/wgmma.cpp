// `wgmma`, a warp at a time. Its operands in shared memory cannot change until it is waited for,
// so its accumulators are computed at once, and withheld.
//
// Meanwhile each of its registers holds a ticket: a signalling NaN that names the product and the
// register. Copying keeps a ticket, as renaming a register costs nothing on the GPU. Arithmetic
// makes it a quiet NaN.

#include "block.h"

namespace machine {
namespace {

constexpr u32 TICKET = 0x7f900000, QUIET = 0x00400000, REGISTER_BITS = 7, SERIAL_BITS = 13;
constexpr u32 SERIALS = 1 << SERIAL_BITS, KEPT_PRODUCTS = 256;

bool is_ticket(u32 word) { return (word ^ TICKET) >> (REGISTER_BITS + SERIAL_BITS) == 0; }

// `may_be_in_flight` is for the same register of a later product.
u32 sum_for(u32 word, bool is_float, u32 lane, bool may_be_in_flight) {
  if (is_float && is_ticket((word & ~0x80000000u) ^ QUIET)) {
    fail("missing wait: a sum of a wgmma was used before its wait and pin");
  }
  if (!is_ticket(word)) return word;
  const Warp& warp = running_warp();
  u32 age = (warp.issued - 1 - (word >> REGISTER_BITS)) % SERIALS;
  if (age >= warp.products.size()) fail("a sum of a wgmma was never pinned after its wait");
  if (age < warp.issued - warp.finished && !may_be_in_flight) {
    fail("missing wait: a wgmma is still to write this register");
  }
  const auto& sums = warp.products[warp.products.size() - 1 - age].accumulators;
  return sums[lane * (sums.size() / LANES) + word % (1 << REGISTER_BITS)];
}

// A matrix in shared memory, by its position along M or N and its position along K.
class Described {
 public:
  Described(u64 descriptor, bool is_transposed, Operand type, Product& reader)
      : start(field(descriptor)), panel(field(descriptor >> 16)), eight_rows(field(descriptor >> 32)),
        row_bytes(256 >> (descriptor >> 62)), is_transposed(is_transposed), type(type), reader(reader) {
    if (row_bytes == 256) fail("the emulator knows only swizzled wgmma operands");
    if (is_transposed && bits_of(type) != 16) fail("only 16-bit wgmma operands can be transposed");
  }

  // Each chunk's first element must be asked for once.
  double at(u32 position, u32 k) const {
    u32 size = bits_of(type) / 8;
    u32 row = is_transposed ? k : position, byte = (is_transposed ? position : k) * size;
    u32 address = start + row / 8 * eight_rows + row % 8 * row_bytes;
    address = swizzled(address + byte / row_bytes * panel + byte % row_bytes, row_bytes);
    if (address % CHUNK == 0) {
      begin_async_read(address);
      reader.chunks.push_back(address);
    }
    return decode(type, &block->shared[address]);
  }

 private:
  static u32 field(u64 bits) { return (bits & 0x3fff) << 4; }

  u32 start, panel, eight_rows, row_bytes;
  bool is_transposed;
  Operand type;
  Product& reader;
};

void multiply(const Wgmma& shape, Product& product, u32* const* accumulators_of) {
  u32 depth = 256 / bits_of(shape.type), top = running().index / LANES % 4 * 16;
  Factors factors;
  if (shape.a_fragment) {
    for (u32 lane = 0; lane < LANES; lane++) {
      decode_a_fragment(factors, shape.type, lane, operands_of<const Wgmma>(lane).a_fragment);
    }
  } else {
    Described a(shape.a, shape.a_is_transposed, shape.type, product);
    for (u32 row = 0; row < 16; row++) {
      for (u32 k = 0; k < depth; k++) factors.a[row][k] = a.at(top + row, k);
    }
  }
  Described b(shape.b, shape.b_is_transposed, shape.type, product);
  for (u32 left = 0; left < shape.width; left += 8) {
    for (u32 column = 0; column < 8; column++) {
      for (u32 k = 0; k < depth; k++) factors.b[k][column] = b.at(left + column, k);
    }
    accumulate(factors, shape.type, shape.type == Operand::e4m3 || shape.type == Operand::e5m2, accumulators_of, left / 2);
  }
}

}  // namespace

void wgmma(const Wgmma& mine) {
  if (!converge("wgmma", const_cast<Wgmma*>(&mine))) return;
  Warp& warp = running_warp();
  u32 count = mine.width / 2;
  Product product{warp.committed_groups, {}, std::vector<u32>(LANES * count)};
  u32* accumulators_of[LANES];
  bool needs_fence = mine.a_fragment;
  for (u32 lane = 0; lane < LANES; lane++) {
    const Wgmma& theirs = operands_of<const Wgmma>(lane);
    if (theirs.a != mine.a || theirs.b != mine.b || theirs.adds != mine.adds) {
      fail("divergent wgmma: lane %u has other operands", lane);
    }
    accumulators_of[lane] = &product.accumulators[lane * count];
    for (u32 i = 0; i < count; i++) {
      u32& word = static_cast<u32*>(theirs.accumulators)[i];
      needs_fence |= !is_ticket(word);
      bool same_register = word % (1 << REGISTER_BITS) == i;
      if (mine.adds) accumulators_of[lane][i] = sum_for(word, mine.type != Operand::i8, lane, same_register);
      word = TICKET | warp.issued % SERIALS << REGISTER_BITS | i;
    }
  }
  if (needs_fence && !warp.is_fenced) fail("missing wgmma_fence: none has followed the last wait");
  multiply(mine, product, accumulators_of);
  warp.products.push_back(std::move(product));
  warp.issued++;
  if (warp.products.size() > KEPT_PRODUCTS && warp.products.front().chunks.empty()) {
    warp.products.pop_front();
  }
}

void wgmma_fence() {
  if (converge("wgmma_fence", nullptr)) running_warp().is_fenced = true;
}

void wgmma_commit() {
  if (converge("wgmma_commit", nullptr)) running_warp().committed_groups++;
}

void wgmma_wait(u32 groups_left) {
  if (!converge("wgmma_wait", nullptr)) return;
  Warp& warp = running_warp();
  for (; warp.finished < warp.issued; warp.finished++) {
    Product& product = warp.products[warp.products.size() - (warp.issued - warp.finished)];
    if (product.group + groups_left >= warp.committed_groups) break;
    for (u32 chunk : product.chunks) end_async_read(chunk);
    product.chunks.clear();
  }
  warp.clock.of[running().index / LANES]++;
  warp.is_fenced = false;
}

u32 redeem(u32 word, bool is_float) {
  return sum_for(word, is_float, running().index % LANES, false);
}

}  // namespace machine
