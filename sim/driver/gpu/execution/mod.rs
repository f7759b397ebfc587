//! Runs a dispatch: sets its waves up, and steps them through their instructions.

pub mod code_object;
pub mod dispatch;
pub mod launch;
mod report;
pub mod simd;
pub mod wave;
