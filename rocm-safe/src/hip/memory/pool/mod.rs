//! A caching allocator over `hipMalloc`.
//!
//! `Workaround::PoolsLoseData`: HIP's own stream-ordered pools are not used.

mod blocks;
pub(super) mod cache;
pub(in crate::hip) mod handle;
