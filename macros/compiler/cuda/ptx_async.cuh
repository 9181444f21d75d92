// Asynchronous copies from global to shared memory.

namespace tk {

TK_FN u32 shared_address(i32 offset) { return (u32)__cvta_generic_to_shared(tk_shared) + offset; }

// Fills 16 aligned bytes at `offset`: the first `bytes` (0 to 16) from `from`, the rest with zeros.
// If `bytes` is 0 nothing is read, and `from` may be anything.
// It takes no cache policy, since ptxas 13.0 makes an illegal instruction of some that have one.
TK_FN void copy_async(i32 offset, const void* from, i32 bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" :: "r"(shared_address(offset)), "l"(from), "r"(bytes) : "memory");
}

// The same with 16 bytes if `on`, else 0. A size that varies costs five more instructions.
TK_FN void copy_async_if(i32 offset, const void* from, bool on) {
  asm volatile("{ .reg .pred off; setp.eq.u32 off, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, off; }"
               :: "r"(shared_address(offset)), "l"(from), "r"((u32)on) : "memory");
}

// Closes this thread's group of copies, which may be empty.
TK_FN void copy_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all but this thread's newest PENDING groups. Other threads see them after a barrier.
template <int PENDING> TK_FN void copy_wait() { asm volatile("cp.async.wait_group %0;" :: "n"(PENDING) : "memory"); }

}  // namespace tk
