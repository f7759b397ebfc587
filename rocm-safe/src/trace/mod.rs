//! Traces of API calls, kernels and copies, as typed records or as Chrome trace JSON for Perfetto.
//!
//! ```no_run
//! use rocm_safe::trace::Session;
//!
//! let session = Session::start("hip_api, kernel_dispatch")?;
//! // Launch kernels here.
//! let trace = session.stop()?;
//! for record in trace.records() {
//!     println!("{} took {:?}", record.name(), record.duration());
//! }
//! trace.write_chrome_json(std::io::stdout().lock())?;
//! # Ok::<(), rocm_safe::Error>(())
//! ```
//!
//! There are two [`Backend`]s. HIP's own tracer hook needs no set-up, and has `hip_api`,
//! `kernel_dispatch` and `marker_api`. rocprofiler-sdk has every domain that it reports, once
//! [`ProfilerSetup`](crate::ProfilerSetup) has set it up.
//!
//! [`range`] and [`mark`] name the program's own phases, in these traces and in AMD's tools.

mod chrome;
mod domains;
mod hook;
mod list;
mod ranges;
mod record;
mod roctx;
mod sdk;
mod session;
mod sink;

pub use domains::{Backend, Domains};
pub use list::DomainList;
pub use record::{Activity, Dispatch, MemoryCopy, Record, Trace};
pub use roctx::{ProcessRange, ThreadRange, mark, process_range, range};
pub use session::{Session, domains};

pub(crate) use sdk::{prepare, select, without_sdk};
pub(crate) use session::check;
