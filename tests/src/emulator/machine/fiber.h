// Stacks, and the switch between them: a tenth of the cost of `swapcontext`.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <mutex>
#include <vector>

#if !defined(__x86_64__)
#error "the emulator's fibers are written for x86-64"
#endif

extern "C" __attribute__((visibility("hidden"))) void switch_stack(void** save, void* load);
asm(R"(
  .pushsection .text
  .type switch_stack, @function
switch_stack:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .popsection
)");

namespace machine {

// The stacks of one launch, borrowed from a pool because mapping them is slow.
class Stacks {
 public:
  explicit Stacks(size_t count) {
    std::lock_guard<std::mutex> lock(mutex);
    for (; bases.size() < count && !spare.empty(); spare.pop_back()) bases.push_back(spare.back());
    while (bases.size() < count) {
      void* base = mmap(nullptr, BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
      if (base == MAP_FAILED) return;
      mprotect(base, GUARD_BYTES, PROT_NONE);
      bases.push_back(static_cast<char*>(base));
    }
  }

  ~Stacks() {
    std::lock_guard<std::mutex> lock(mutex);
    spare.insert(spare.end(), bases.rbegin(), bases.rend());
  }

  size_t size() const { return bases.size(); }

  // Staggered, so that the tops do not all fall in one cache set.
  char* top(size_t i) const { return bases[i] + BYTES - i % 64 * 64; }

  // A stack pointer from which `switch_stack` enters `start`, with a null frame pointer.
  void* prepare(size_t i, void (*start)()) const {
    void** slots = reinterpret_cast<void**>(top(i)) - 8;
    for (int slot = 0; slot < 8; slot++) slots[slot] = nullptr;
    slots[6] = reinterpret_cast<void*>(start);
    return slots;
  }

 private:
  static constexpr size_t BYTES = 1 << 20, GUARD_BYTES = 64 << 10;
  static inline std::mutex mutex;
  static inline std::vector<char*> spare;
  std::vector<char*> bases;
};

}  // namespace machine
