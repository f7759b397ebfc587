//! rocprofiler-sdk: loading it, registering with it, and the services that counters and traces share.

mod agents;
pub(super) mod guards;
pub(super) mod kernel_names;
mod kinds;
mod library;
pub(super) mod notices;
mod registration;

pub(super) use agents::SdkAgent;
pub(super) use kinds::TracingKind;
pub(super) use library::{Runtime, SUCCESS, Sdk, SdkStatus, absence, array, gave, threads};
