// What the emulated GPU offers to the host versions of the PTX wrappers.
// Every kernel is compiled with this file, so it includes nothing.
#pragma once

namespace machine {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;

struct Dim3 { u32 x, y, z; };

u32 thread_index();
Dim3 block_index();
Dim3 grid_size();

// Ends the launch with an error that names the running thread.
[[noreturn]] __attribute__((format(printf, 1, 2))) void fail(const char* format, ...);

// ---- sync.cpp: every lane of the warp must make the same call from the same place ---------------

// Barrier 0 over the whole block. Returns how many threads passed `true`.
u32 sync_block(bool predicate = false);
u32 sync_named(u32 barrier, u32 threads, bool predicate = false);
void arrive_named(u32 barrier, u32 threads);
void sync_warp();
// Every warp of a whole warpgroup must ask for the same count.
void set_registers(u32 count);
// As on the GPU, this does not order memory accesses.
u32 shuffle(u32 value, u32 source_lane);

// ---- memory.cpp: `bytes` is a power of two, and addresses are multiples of it -------------------

// A thread that has not called this may be running beside the launch before its own.
void follow_earlier_launch();
void load_global(void* value, const void* at, u32 bytes);
void store_global(void* at, const void* value, u32 bytes);
void prefetch_global(const void* at, u32 bytes);
void load_shared(void* value, u32 at, u32 bytes);
void store_shared(u32 at, const void* value, u32 bytes);
// Lets `wgmma` and TMA see the writes to shared memory that came before.
void async_fence();
// An atomic operation is one of each. Nothing runs between them.
void begin_atomic(void* old, const void* at, u32 bytes);
void end_atomic(void* at, const void* value, u32 bytes);

// ---- copies.cpp --------------------------------------------------------------------------------

// Copies `valid` bytes, and fills the rest of `bytes` with zeros.
void copy_async(u32 to, const void* from, u32 bytes, u32 valid);
void commit_copies();
void wait_for_copies(u32 groups_left);

// ---- mbarrier.cpp ------------------------------------------------------------------------------

void mbarrier_init(u32 at, u32 count);
void mbarrier_arrive(u32 at, u32 expected_bytes);
// The phase does not end until this thread's copies so far have landed.
void mbarrier_expect_copies(u32 at);
void mbarrier_wait(u32 at, u32 parity);
bool mbarrier_test(u32 at, u32 parity);

// ---- tma.cpp: TMA ------------------------------------------------------------------------------

// What the runtime passes in place of a tensor map. Axis 0 is the contiguous one.
struct Geometry {
  u64 address;
  u32 element_bytes, rank, swizzle_bytes;
  enum : u32 { F16 = 6, F32 = 7, BF16 = 9, TF32 = 11 };
  u32 data_type;  // one of those, or else an integer
  u32 dims[5], sides[5];
  u64 stride_bytes[5];
};

void tma_load(u32 to, const Geometry& map, u32 mbarrier, const int* origin, u32 rank);
void tma_prefetch(const Geometry& map, const int* origin, u32 rank);
void tma_store(const Geometry& map, u32 from, const int* origin, u32 rank, bool adds);
void commit_tma_stores();
void wait_for_tma_stores(u32 groups_left);

// ---- cluster.cpp -------------------------------------------------------------------------------

u32 cluster_size();
// By whole warps, for every thread of the cluster that has not exited. It orders no accesses.
void sync_cluster();
// Writes four words to the other block.
void post(u32 to, u32 mbarrier, const u32* words);
void tma_load_multicast(u32 to, const Geometry& map, u32 mbarrier, const int* origin, u32 rank);

// ---- matrix.cpp --------------------------------------------------------------------------------

enum class Operand { f16, bf16, tf32, e4m3, e5m2, i8 };

void load_matrices(u32* registers, u32 row_address, u32 count, bool transposed);
void store_matrices(u32 row_address, const u32* registers, u32 count, bool transposed);
// d += a b for m16n8 with 32 bytes of k. `d` is four i32 for integer operands, else four f32.
void mma(Operand type, void* d, const u32* a, const u32* b);

// ---- wgmma.cpp ---------------------------------------------------------------------------------

struct Wgmma {
  Operand type;
  u32 width;
  void* accumulators;  // width / 2 words
  bool adds;
  const u32* a_fragment;  // null if `a` describes the operand
  u64 a, b;
  bool a_is_transposed, b_is_transposed;
};

// Leaves a ticket in each sum, which may be copied, given to another `wgmma`, or redeemed.
void wgmma(const Wgmma& product);
void wgmma_fence();
void wgmma_commit();
void wgmma_wait(u32 groups_left);
// Gives the sum that a ticket stands for, and any other word as it is.
u32 redeem(u32 word, bool is_float);

// ---- inline_ptx.cpp ----------------------------------------------------------------------------

// The result of one common 32-bit instruction; `inputs[0]` is %1. Anything else ends the launch.
u64 interpret(const char* text, const u64* inputs, u32 count);

// ---- floats.cpp --------------------------------------------------------------------------------

// A binary floating-point format narrower than f32.
struct Format {
  int exponent_bits, fraction_bits;
  bool has_infinity;
};
constexpr Format F16{5, 10, true}, BF16{8, 7, true}, TF32{8, 10, true};
constexpr Format E4M3{4, 3, false}, E5M2{5, 2, true};

u32 round_to_tf32(u32 bits);
float flush_subnormal(float value);
float widen(u32 bits, Format format);
// Rounds to nearest, ties to even. What is too large becomes infinite, or the largest finite
// value if `saturate`.
u32 narrow(double value, Format format, bool saturate = false);

}  // namespace machine
