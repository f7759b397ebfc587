//! Keeps allocations apart from frees of pinned and managed memory.
//!
//! HIP frees such memory once for each GPU, looking its address up each time. If another thread is
//! given that address in between, HIP frees the new allocation too.
//!
//! Take a guard only around the one call, and after entering HIP, which a forked child cannot do.

use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

static ADDRESSES: RwLock<()> = RwLock::new(());

/// For a call that gives HIP a new address. Pinned and managed allocations need none: HIP itself
/// keeps those apart from the frees.
#[inline]
pub(in crate::hip) fn allocating() -> RwLockReadGuard<'static, ()> {
    ADDRESSES.read().unwrap_or_else(PoisonError::into_inner)
}

/// For a free of pinned or managed memory. With one GPU there is no second lookup.
pub(in crate::hip) fn freeing() -> Option<RwLockWriteGuard<'static, ()>> {
    let one_gpu = crate::hip::devices().is_ok_and(|devices| devices.len() == 1);
    (!one_gpu).then(|| ADDRESSES.write().unwrap_or_else(PoisonError::into_inner))
}
