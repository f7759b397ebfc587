//! Turns the bytes at an address into an instruction that can run, once for each address.

pub mod cache;
pub mod comgr;
pub mod encoding;
pub mod syntax;
