//! Compile, load and launch kernels, and move memory, through HIP.
//!
//! The manual has more on [the safety model](crate::manual::safety),
//! [kernels](crate::manual::kernels), [memory](crate::manual::memory) and
//! [streams and graphs](crate::manual::streams).
//!
//! ```no_run
//! use rocm_safe::hip::{self, Device, LaunchConfig};
//!
//! const SOURCE: &str = r#"
//! extern "C" __global__ void twice(float* x, unsigned n) {
//!     unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
//!     if (i < n) x[i] *= 2;
//! }"#;
//!
//! let device = Device::new(0)?;
//! let compiled = hip::compile(SOURCE, device.target()?)?;
//! let twice = device.load_module(&compiled)?.function("twice")?;
//!
//! let stream = device.create_stream()?;
//! let mut x = stream.upload(&[1.0f32, 2.0, 3.0])?;
//! let config = LaunchConfig::for_elements(x.len(), 256)?;
//! // SAFETY: the kernel takes these types, and stays within the three elements.
//! unsafe { twice.launch(&stream, config, (&mut x, 3u32))? };
//! assert_eq!(stream.download(&x)?, [2.0, 4.0, 6.0]);
//! # Ok::<(), rocm_safe::Error>(())
//! ```
//!
//! # Order
//! Work on a buffer happens in the order of your program, on whichever streams and GPUs you put
//! it: `&` is a read, `&mut` a write. A stream waits for another only where the two touch the same
//! bytes and one of them writes. Dropping a buffer waits for the work that uses it.
//!
//! # Errors
//! Besides what it lists, any call that reaches HIP can give
//! [`Error::Call`](crate::Error::Call) when HIP fails,
//! [`Error::NotSupported`](crate::Error::NotSupported) when this HIP lacks the function, and
//! [`Error::InvalidState`](crate::Error::InvalidState) in a host callback, in a forked child, or
//! once the thread or the process has begun to exit. The first use of a GPU, and compiling, give
//! [`Error::Io`](crate::Error::Io) if the temporary folder (`TMPDIR`) cannot be written to.
//!
//! No call changes the thread's current HIP device, or leaves an error in HIP's last-error slot.

// Each folder uses only those above it here, which a test checks.
mod runtime;

mod compile;

mod stream;

mod graph;

mod memory;

mod kernel;

#[cfg(any(feature = "blas", feature = "rand", feature = "rccl"))]
pub(crate) mod foreign;

pub use crate::kernel::argument_list::ArgumentList;
pub use crate::kernel::arguments::{KernelArgument, LaunchArguments, MemoryArgument};
pub use crate::runtime::completion::Completion;
pub use crate::types::address::DeviceAddress;
pub use compile::Compiled;
pub use compile::link::Bitcode;
pub use compile::program::{Program, compile};
pub use graph::capture::Capture;
pub use graph::executable::Graph;
pub use graph::node::{GraphNode, GraphNodeKind};
pub use kernel::function::{Function, FunctionAttribute};
pub use kernel::launch::PreparedLaunch;
pub use kernel::module::Module;
pub use kernel::occupancy::OccupancyFlags;
pub use memory::advice::{Advice, Location};
pub use memory::buffer::DeviceBuffer;
pub use memory::managed::ManagedBuffer;
pub use memory::pinned::PinnedBuffer;
pub use memory::pool::handle::MemoryPool;
pub use memory::rectangle::Rectangle;
pub use memory::semaphore::{Condition, Semaphore};
pub use memory::transfer::Transfer;
pub use memory::uploader::Uploader;
pub use memory::view::{DeviceView, DeviceViewMut};
pub use runtime::attribute::{Attribute, Limit};
pub use runtime::device::{Device, MemoryInfo, devices};
pub use runtime::dimensions::{Dim3, LaunchConfig};
pub use runtime::pointer::{MemoryKind, PointerInfo, pointer_info};
pub use runtime::properties::{MultiprocessorKind, Properties};
pub use runtime::shared_handle::SharedHandle;
pub use runtime::start::version;
pub use runtime::wait_mode::WaitMode;
pub use stream::event::{Event, EventFlags};
pub use stream::handle::{Priority, Stream, StreamFlags};
pub use stream::shared_event::SharedEvent;

/// What an element or a scalar argument must be: plain bytes, with no padding and no invalid value.
#[doc(no_inline)]
pub use bytemuck::Pod;
/// The raw bindings, whose handle types `as_raw` and `from_raw` use.
#[doc(no_inline)]
pub use hip_sys as sys;
