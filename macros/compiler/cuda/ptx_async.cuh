// Asynchronous copies from global to shared memory.

namespace tk {

TK_FN u32 shared_address(i32 offset) { return (u32)__cvta_generic_to_shared(tk_shared) + offset; }

// Fills SIZE aligned bytes at `offset`, 4, 8 or 16 of them: the first `bytes` from `from`, the rest with zeros.
// If `bytes` is 0 nothing is read, and `from` may be anything.
// It takes no cache policy, since ptxas 13.0 makes an illegal instruction of some that have one.
template <int SIZE> TK_FN void copy_async(i32 offset, const void* from, i32 bytes) {
#define TK_COPY(cache) \
  asm volatile("cp.async." cache ".shared.global [%0], [%1], %3, %2;" :: "r"(shared_address(offset)), "l"(from), "r"(bytes), "n"(SIZE) : "memory")
  if constexpr (SIZE == 16) TK_COPY("cg"); else TK_COPY("ca");
}

// The same with all the bytes if `on`, else none. A size that varies costs five more instructions.
template <int SIZE> TK_FN void copy_async_if(i32 offset, const void* from, bool on) {
#define TK_COPY_IF(cache)                                                                                          \
  asm volatile("{ .reg .pred off; setp.eq.u32 off, %2, 0; cp.async." cache ".shared.global [%0], [%1], %3, off; }" \
               :: "r"(shared_address(offset)), "l"(from), "r"((u32)on), "n"(SIZE) : "memory")
  if constexpr (SIZE == 16) TK_COPY_IF("cg"); else TK_COPY_IF("ca");
}

// Closes this thread's group of copies, which may be empty.
TK_FN void copy_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all but this thread's newest PENDING groups. Other threads see them after a barrier.
template <int PENDING> TK_FN void copy_wait() { asm volatile("cp.async.wait_group %0;" :: "n"(PENDING) : "memory"); }

}  // namespace tk
