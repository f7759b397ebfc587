//! What each instruction does. Each family turns a parsed instruction into an `Action`.

pub mod arithmetic;
pub mod compare;
pub mod crosslane;
pub mod flow;
pub mod grid_barrier;
pub mod matrix;
pub mod memory;
pub mod scalar;
pub mod value;
pub mod vector;
