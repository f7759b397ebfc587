//! Work across GPUs, processes and machines, with AMD's RCCL.
//!
//! The manual has more on [many GPUs](crate::manual::libraries#collectives).
//!
//! Each GPU is a *rank* with a [`Communicator`], whose calls are work on its stream. Every rank
//! makes the same calls in the same order. One thread that drives several ranks puts their calls
//! in a [`group`].
//!
//! ```no_run
//! use std::time::Duration;
//! use rocm_safe::hip;
//! use rocm_safe::rccl::{self, Communicator, Reduction};
//!
//! let streams = hip::devices()?.into_iter().map(|gpu| gpu.create_stream());
//! let streams = streams.collect::<Result<Vec<_>, _>>()?;
//! let ranks = Communicator::for_streams(&streams, Duration::from_secs(300))?;
//! let mut values = Vec::new();
//! for stream in &streams {
//!     values.push(stream.upload(&[1.0f32, 2.0])?);
//! }
//!
//! rccl::group(|group| {
//!     for (rank, values) in ranks.iter().zip(&mut values) {
//!         group.all_reduce_in_place(rank, values, Reduction::Sum)?;
//!     }
//!     Ok(())
//! })?;
//!
//! ranks[0].synchronize()?;
//! let n = ranks.len() as f32;
//! assert_eq!(streams[0].download(&values[0])?, [n, 2.0 * n]);
//! assert!(rccl::version()? >= rocm_safe::Version::new(2, 13, 0));
//! # Ok::<(), rocm_safe::Error>(())
//! ```
//!
//! # When a rank fails
//!
//! A thread watches each communicator. When work makes no progress for the timeout, or RCCL reports
//! a lost connection, it aborts the communicator, so that waits and drops return.
//!
//! The output of unfinished work is then arbitrary, so you cannot read it. Every wait or download
//! on the rank's stream, or on a stream that has used its results, returns the communicator's error.
//! To go on, drop all ranks that were created with it, create new ones, and write the buffers again.
//! If you drop them before you have seen the error, the next such wait still returns it, once.
//!
//! # Graphs
//!
//! A capture records a rank's calls, but they are not compared with those of other ranks. That
//! they match is part of the safety contract of [`Graph::launch`](crate::hip::Graph::launch), as it
//! is of [`Communicator::join`].
//!
//! # Errors
//!
//! Besides [those of any HIP call](crate::hip#errors), a collective, send or receive can fail with:
//!
//! | Error | When | Afterwards |
//! |---|---|---|
//! | [`InvalidArgument`] | A length, a rank or a buffer's GPU is wrong, 8-bit integers are averaged, or the call or its group differs from that of another rank from [`Communicator::for_streams`] | Nothing was enqueued |
//! | [`NotSupported`] | The stream is being captured, and ROCm is older than 6.3. For the first send or receive with a peer, 6.4 | Nothing was enqueued |
//! | [`TimedOut`] | A rank did not do its part in time | Aborted |
//! | [`Call`] | RCCL failed, as when a connection is lost. `NCCL_DEBUG=WARN` has it print why | Aborted |
//! | [`InvalidState`] | [`Communicator::abort`] was called | Aborted |
//!
//! An aborted communicator returns the error that aborted it from then on.
//!
//! [`InvalidArgument`]: crate::Error::InvalidArgument
//! [`NotSupported`]: crate::Error::NotSupported
//! [`TimedOut`]: crate::Error::TimedOut
//! [`Call`]: crate::Error::Call
//! [`InvalidState`]: crate::Error::InvalidState

mod calls;
mod communicator;
mod element;
mod enqueue;
mod graphs;
mod group;
mod id;
mod ledger;
mod library;
mod request;
mod start;
mod team;
mod watchdog;

pub use communicator::Communicator;
pub use element::{Element, Reduction};
pub use group::{Group, group};
/// The 16-bit floats, from the crate `half`.
#[doc(no_inline)]
pub use half::{bf16, f16};
pub use id::UniqueId;
pub use library::version;
/// The raw bindings, for what this module does not wrap.
#[doc(no_inline)]
pub use rccl_sys as sys;
