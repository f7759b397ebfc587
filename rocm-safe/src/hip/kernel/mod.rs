//! Modules, functions, arguments and launches. Over `memory`.

pub(super) mod arguments;
mod cooperative;
pub(super) mod function;
pub(super) mod launch;
pub(super) mod list;
pub(super) mod module;
pub(super) mod occupancy;
pub(super) mod printf;
mod set_launch;
