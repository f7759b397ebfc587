//! Buffers, views, pools and copies.

pub(super) mod advice;
pub(super) mod allocation;
mod bounce;
pub(super) mod buffer;
mod copy;
mod fill;
pub(super) mod global;
mod growable;
mod heap;
pub(super) mod managed;
mod piece;
pub(super) mod pinned;
pub(super) mod pool;
pub(super) mod rectangle;
mod reservation;
pub(super) mod semaphore;
mod shared_page;
mod sharing;
pub(super) mod transfer;
pub(super) mod uploader;
pub(super) mod view;
mod visibility;
