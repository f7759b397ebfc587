//! Compile, load and launch kernels, and move memory, through HIP.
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
//! once the thread or the process has begun to exit.
//!
//! No call changes the thread's current HIP device, or leaves an error in HIP's last-error slot.

#[macro_use]
mod status;

mod address_reuse;
mod allocation;
mod arguments;
mod attribute;
mod buffer;
mod callback;
mod compile;
mod compiler_targets;
mod completion;
mod copy;
mod device;
mod dimensions;
mod event;
mod fill;
mod function;
mod gate;
mod graph;
mod launch;
mod managed;
mod module;
mod occupancy;
mod order;
mod pinned;
mod pool;
mod printf;
mod properties;
mod rectangle;
mod runtime;
mod stream;
mod transfer;
mod view;

pub use arguments::{DeviceAddress, KernelArgument, KernelArguments};
pub use attribute::{Attribute, Limit};
pub use buffer::DeviceBuffer;
pub use compile::{Compiled, Program, compile};
pub use completion::Completion;
pub use device::{Device, MemoryInfo, devices};
pub use dimensions::{Dim3, LaunchConfig};
pub use event::{Event, EventFlags};
pub use function::{Function, FunctionAttribute};
pub use graph::Graph;
pub use launch::PreparedLaunch;
pub use managed::ManagedBuffer;
pub use module::Module;
pub use occupancy::OccupancyFlags;
pub use pinned::PinnedBuffer;
pub use pool::MemoryPool;
pub use properties::{MultiprocessorKind, Properties};
pub use rectangle::Rectangle;
pub use runtime::version;
pub use stream::{Priority, Stream, StreamFlags};
pub use transfer::Transfer;
pub use view::{DeviceView, DeviceViewMut};

/// What an element or a scalar argument must be: plain bytes, with no padding and no invalid value.
#[doc(no_inline)]
pub use bytemuck::Pod;
/// The raw bindings, whose handle types `as_raw` and `from_raw` use.
#[doc(no_inline)]
pub use hip_sys as sys;
