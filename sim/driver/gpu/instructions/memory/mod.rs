//! Loads, stores and atomics, on global, private and LDS memory.

pub mod address;
pub mod atomic;
pub mod buffer;
pub mod load_store;
pub mod transfer;
