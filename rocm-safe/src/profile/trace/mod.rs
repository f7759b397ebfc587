//! Traces of API calls, kernels and copies, as typed records or as Chrome trace JSON for Perfetto.
//!
//! The manual has more on [tracing](crate::manual::profiling#tracing).
//!
//! # A first trace
//!
//! A [`Session`] records the domains that you name, until it stops. [`range`] and [`mark`] add the
//! program's own phases, in these traces and in AMD's tools.
//!
//! ```no_run
//! use rocm_safe::trace::{self, Activity, Session};
//!
//! # let device = rocm_safe::hip::Device::new(0)?;
//! # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/data/code_objects/kernels-v4.co");
//! # let (stream, saxpy) = (device.create_stream()?, device.load_module_file(path)?.function("saxpy")?);
//! # let (x, mut y) = (stream.upload(&[1f32; 256])?, stream.upload(&[1f32; 256])?);
//! # let config = rocm_safe::hip::LaunchConfig::for_elements(256, 256)?;
//! # let mut launch_saxpy = || unsafe { saxpy.launch(&stream, config, (2f32, &x, &mut y, 256u32)) };
//! let session = Session::start("hip_api, kernel_dispatch, marker_api")?;
//! {
//!     let _step = trace::range("step 1");
//!     launch_saxpy()?;
//! }
//! let trace = session.stop()?;
//!
//! // A kernel shares a number with the call that launched it.
//! let (kernels, others): (Vec<_>, Vec<_>) = (trace.records().iter())
//!     .partition(|record| matches!(record.activity(), Activity::Dispatch(_)));
//! assert_eq!(kernels[0].name(), "saxpy");
//! let call = others.iter().find(|call| call.correlation_id() == kernels[0].correlation_id());
//! assert_eq!(call.map(|call| call.name()), Some("hipModuleLaunchKernel"));
//! println!("saxpy ran for {:?}", kernels[0].duration());
//! # Ok::<(), rocm_safe::Error>(())
//! ```
//!
//! To see it as a timeline, [write it](Trace::write_chrome_json) for Perfetto. In a long run,
//! [`drain`](Session::drain) the session now and then.
//!
//! # What can be traced
//!
//! | [`Backend`] | Needs | Domains |
//! |---|---|---|
//! | HIP's own tracer hook | HIP 5.7 to 6.4, 7.1 or 7.2, and no set-up | `hip_api`, `kernel_dispatch`, `marker_api` |
//! | rocprofiler-sdk | ROCm 6.2 or later, and [`ProfilerSetup::trace`](crate::ProfilerSetup::trace) | All that it reports |
//!
//! [`domains`](fn@domains) lists this machine's. Any other is
//! [`NotSupported`](crate::Error::NotSupported) at the start, and never an empty trace.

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
mod timing;
mod tools;

pub use domains::{Backend, Domains};
pub use list::DomainList;
pub use record::{Activity, Dispatch, MemoryCopy, Record, Trace};
pub use roctx::{ProcessRange, ThreadRange, mark, process_range, range};
pub use session::{Session, domains};

pub(super) use sdk::{prepare, select, without_sdk};
pub(super) use session::check;
