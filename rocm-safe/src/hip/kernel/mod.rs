//! Modules, functions, arguments and launches. Over `memory`.

pub(super) mod arguments;
pub(super) mod function;
pub(super) mod launch;
pub(super) mod list;
pub(super) mod module;
pub(super) mod occupancy;
pub(super) mod printf;
