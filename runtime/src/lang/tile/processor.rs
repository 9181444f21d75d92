//! What the host's processor offers beyond the code that a default build makes.

/// Runs `work` with the widest vectors that the processor has.
///
/// Only code that is inlined into it gains, so mark the closure `#[inline(always)]`. That code is
/// compiled three times, so this is not for generic code, which users' crates compile.
pub(in crate::lang) fn with_wide_vectors<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512bw")]
        fn with_avx512<R>(work: impl FnOnce() -> R) -> R {
            work()
        }

        #[target_feature(enable = "avx2,f16c")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }

        if is_x86_feature_detected!("avx512bw") {
            // SAFETY: the processor has the feature.
            return unsafe { with_avx512(work) };
        }
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("f16c") {
            // SAFETY: the processor has both features.
            return unsafe { with_avx2(work) };
        }
    }
    work()
}

/// Asks for these bytes to be brought into the cache. They need not exist.
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub(in crate::lang) fn prefetch(start: *const u8, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..bytes).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 has SSE, and a prefetch of any address is harmless.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(start.wrapping_add(offset).cast()) };
    }
}
