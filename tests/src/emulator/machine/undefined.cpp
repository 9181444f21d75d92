// Kernels are compiled with -fsanitize, which calls these: NVRTC may do anything with such code.

#include "machine.h"

#define ON_UNDEFINED(check, what) \
  extern "C" void __ubsan_handle_##check##_abort() { machine::fail("undefined behaviour: " what); }

ON_UNDEFINED(add_overflow, "a signed sum overflows")
ON_UNDEFINED(sub_overflow, "a signed difference overflows")
ON_UNDEFINED(mul_overflow, "a signed product overflows")
ON_UNDEFINED(negate_overflow, "a signed negation overflows")
ON_UNDEFINED(divrem_overflow, "a division by zero, or one that overflows")
ON_UNDEFINED(shift_out_of_bounds, "a shift by too much")
ON_UNDEFINED(out_of_bounds, "an index past the end of a register array")
