//! The vector ALU, which applies one operation to every active lane.

pub mod convert;
pub mod dot;
pub mod dpp;
pub mod execute;
pub mod float;
pub mod operation;
pub mod source;

pub use execute::{decode, dual};
