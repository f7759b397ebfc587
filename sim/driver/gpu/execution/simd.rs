//! Use of the host's vector unit.

/// Whether the host has the instructions that [`wide`] code is compiled for.
#[inline]
pub fn is_wide() -> bool {
    is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")
}

/// Runs `work`, compiled for AVX2 if the host has it. That reaches only what is inlined into it.
#[inline(always)]
pub fn wide<R>(work: impl FnOnce() -> R) -> R {
    #[target_feature(enable = "avx2,fma")]
    fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
        work()
    }
    if is_wide() {
        // SAFETY: the host has both features.
        unsafe { with_avx2(work) }
    } else {
        work()
    }
}
