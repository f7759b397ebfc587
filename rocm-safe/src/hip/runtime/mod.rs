//! Starting HIP, its statuses, and its devices. It uses no other folder.

pub(super) mod attribute;
pub(super) mod device;
pub(super) use crate::kernel::dimensions;
pub(super) mod memory_file;
pub(super) mod output;
pub(super) mod pointer;
pub(super) mod properties;
pub(super) mod shared_handle;
pub(super) mod start;
pub(super) mod status;
pub(super) mod temp_folder;
pub(super) mod wait_mode;
