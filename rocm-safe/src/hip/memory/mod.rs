//! Buffers, views, pools and copies. Over `stream`.

pub(super) mod advice;
pub(super) mod allocation;
mod bounce;
pub(super) mod buffer;
pub(super) mod copy;
pub(super) mod fill;
mod growable;
pub(super) mod managed;
pub(super) mod pinned;
pub(super) mod pool;
pub(super) mod rectangle;
mod reservation;
mod seams;
pub(super) mod semaphore;
mod shared_page;
mod sharing;
pub(super) mod transfer;
pub(super) mod view;
