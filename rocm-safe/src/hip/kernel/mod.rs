//! Modules, functions, arguments and launches. Over `memory`.

mod cooperative;
pub(super) mod function;
pub(super) mod launch;
pub(super) mod module;
pub(super) mod occupancy;
pub(super) mod printf;
mod set_launch;
