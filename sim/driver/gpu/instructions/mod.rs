//! What each instruction does. Each family turns a parsed instruction into an `Action`.

pub mod arithmetic;
pub mod compare;
pub mod crosslane;
pub mod float_format;
pub mod flow;
pub mod grid_barrier;
pub mod matrix;
pub mod memory;
pub mod mode;
pub mod scalar;
pub mod value;
pub mod vector;
