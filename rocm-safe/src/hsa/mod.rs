//! CPUs and GPUs as the HSA runtime sees them, and kernels dispatched straight to a GPU's queue.
//!
//! The manual has more on [direct dispatch](crate::manual::hsa).
//!
//! HSA is the layer under HIP. A dispatch here takes the host a fraction of the time of a HIP
//! launch, and needs no HIP in the process. It has no compiler, so you bring compiled code.
//!
//! # A first dispatch
//! This runs `saxpy(float a, const float* x, float* y, unsigned n)` from a file that
//! `hipcc --genco`, hiprtc or Triton wrote.
//!
//! ```no_run
//! use rocm_safe::hsa::{self, LaunchConfig};
//!
//! // 1. An agent is a CPU or a GPU. Load the code on one, and find the kernel.
//! let gpu = &hsa::gpus()?[0];
//! # let path = "data/code_objects/kernels-v5.co";
//! let saxpy = gpu.load_executable(std::fs::read(path)?)?.function("saxpy")?;
//!
//! // 2. Memory comes from an agent's pools.
//! let pool = gpu.local_pool()?;
//! let x = pool.upload(&[1.0f32, 2.0, 3.0])?;
//! let mut y = pool.upload(&[10.0f32; 3])?;
//!
//! // 3. A queue runs its packets in order. The host does not wait.
//! let queue = gpu.create_queue(1024)?;
//! let config = LaunchConfig::for_elements(y.len(), 256)?;
//! // SAFETY: the kernel takes these types, and stays within the three elements.
//! unsafe { queue.dispatch(&saxpy, config, (2.0f32, &x, &mut y, 3u32))? };
//!
//! // 4. Reading `y` waits for the kernel that writes it.
//! assert_eq!(y.to_vec()?, [12.0, 14.0, 16.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Copies
//! A copy is between two buffers or views of one length, or between one and a slice.
//!
//! ```no_run
//! use rocm_safe::hsa;
//!
//! let pool = hsa::gpus()?[0].local_pool()?;
//! let (mut x, mut y) = (pool.alloc::<u32>(3)?, pool.alloc_zeroed::<u32>(4)?);
//! hsa::copy_from_host(&[1, 2, 3], &mut x)?;
//! hsa::copy(x.slice(1..)?, y.slice_mut(..2)?)?;
//! let mut start = [9; 3];
//! hsa::copy_to_host(y.slice(..3)?, &mut start)?;
//! assert_eq!(start, [2, 3, 0]);
//! # Ok::<(), rocm_safe::Error>(())
//! ```
//!
//! # Next
//! | To | See |
//! |---|---|
//! | Share memory with the host or another GPU | [`Buffer`], [`MemoryPool`], [`copy`](fn@copy) |
//! | Wait with a timeout, or await | [`Queue`] |
//! | Hold a queue back, or hear from it | [`Signal`] |
//! | Repeat many dispatches for less | [`Batch`] |
//! | List the machine | [`agents`], [`Agent`], [`Link`], [`Limits`] |
//!
//! # Order
//! Work on a buffer happens in the order of your program, on whichever queues and GPUs you put it,
//! and on the host: `&` is a read, `&mut` a write. A queue waits for another only where the two
//! touch the same buffer and one of them writes. No drop blocks, and nothing is freed while work
//! uses it.
//!
//! # Errors
//! Besides what it lists, any call that reaches the runtime can give
//! [`Error::Call`](crate::Error::Call) when it fails, and
//! [`Error::InvalidState`](crate::Error::InvalidState) in a forked child or once the process has
//! begun to exit. After a [memory fault](Queue#errors), nothing that needs a GPU works.
//!
//! The runtime starts on first use and is never shut down, because HIP shares it. It obeys
//! `ROCR_VISIBLE_DEVICES`, as read at that moment, and not `HIP_VISIBLE_DEVICES`.

mod agent;
mod kernel;
mod memory;
mod queue;
mod runtime;
mod sync;

pub use crate::kernel::argument_list::ArgumentList;
pub use crate::kernel::arguments::{KernelArgument, LaunchArguments, MemoryArgument};
pub use crate::kernel::dimensions::{Dim3, LaunchConfig};
pub use crate::runtime::completion::Completion;
pub use crate::types::address::DeviceAddress;
pub use agent::handle::{Agent, AgentKind};
pub use agent::limits::{Cache, Limits};
pub use agent::link::{Link, LinkKind};
pub use agent::pool::{Access, MemoryPool, PoolFlags, Segment};
pub use kernel::executable::Executable;
pub use kernel::function::Function;
pub use memory::buffer::{Buffer, HostSlice, HostSliceMut};
pub use memory::copy::{copy, copy_from_host, copy_to_host};
pub use memory::view::{BufferView, BufferViewMut};
pub use queue::batch::Batch;
pub use queue::handle::Queue;
pub use sync::signal::Signal;

pub use agent::list::{agents, gpus};
pub use runtime::version::extension_version;
