//! Loaded code, its kernels and their arguments.

pub(super) mod executable;
pub(super) mod function;
pub(super) mod packet;
