//! `DeviceView` and `DeviceViewMut`, and their methods that are specific to HIP.

use bytemuck::Pod;

use super::allocation::Allocation;
#[cfg(doc)]
use crate::Error;
use crate::Result;
use crate::hip::runtime::device::Device;
use crate::hip::stream::handle::Stream;
use crate::hip::stream::operation::Operation;
use crate::types::view::{Access, View, ViewMut};

/// A range of device memory that may be read: the GPU's `&[T]`. Its methods are those of [`View`].
///
/// Calls that take `impl Into<DeviceView>` also take a `&` to a buffer or to a view.
///
/// ```no_run
/// # let stream = rocm_safe::hip::Device::new(0)?.create_stream()?;
/// let x = stream.upload(&[1.0f32, 2.0, 3.0, 4.0])?;
/// let (first, rest) = x.view().slice(1..)?.split_at(1)?;
/// assert_eq!(stream.download(first.cast::<u32>()?)?, [2.0f32.to_bits()]);
/// assert_eq!(rest.device_ptr(&stream)?, x.device_ptr(&stream)?.wrapping_add(2));
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[doc(alias = "CudaView")]
pub type DeviceView<'a, T> = View<'a, T, Allocation>;

/// A range of device memory that may be written: the GPU's `&mut [T]`. Its methods are those of
/// [`ViewMut`].
///
/// Calls that take `impl Into<DeviceViewMut>` also take a `&mut` to a buffer or to such a view.
/// Views that do not overlap can be written on different streams at once.
///
/// ```no_run
/// # let stream = rocm_safe::hip::Device::new(0)?.create_stream()?;
/// let other = stream.device().create_stream()?;
/// let mut x = stream.alloc_zeroed::<u16>(4)?;
/// let (mut left, mut right) = x.view_mut().split_at_mut(2)?;
/// stream.fill(left.view_mut().cast::<u8>()?, 1)?;
/// other.fill(right.slice_mut(1..)?, 7)?;
/// assert_eq!(stream.download(left.slice(..1)?)?, [0x0101]);
/// assert_eq!(right.device_ptr_mut(&other)?, left.device_ptr_mut(&stream)?.wrapping_add(2));
/// assert_eq!(stream.download(&x)?, [0x0101, 0x0101, 0, 7]);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[doc(alias = "CudaViewMut")]
pub type DeviceViewMut<'a, T> = ViewMut<'a, T, Allocation>;

impl<T: Pod> DeviceView<'_, T> {
    /// The GPU that the memory was allocated on.
    pub fn device(&self) -> Device {
        self.region.allocation.device
    }

    /// The address, for a library call that reads the memory on `stream`.
    ///
    /// That call is ordered as a launch would be, if you enqueue it before you next write to the
    /// buffer or drop it.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the stream's GPU cannot address the memory.
    pub fn device_ptr(&self, stream: &Stream) -> Result<*const T> {
        Ok(self
            .declare(&mut stream.begin()?, Access::Read)?
            .cast_const())
    }

    /// Checks that the stream's GPU can address the view, orders `operation` after conflicting work
    /// on it, and returns its address.
    pub(in crate::hip) fn declare(
        &self,
        operation: &mut Operation<'_>,
        access: Access,
    ) -> Result<*mut T> {
        let stream = operation.stream;
        if !self.region.is_reachable_from(stream.device()) {
            self.region.check_on(stream)?;
        }
        operation.uses(self.region, access)?;
        Ok(self.region.address().cast())
    }
}

impl<T: Pod> DeviceViewMut<'_, T> {
    /// The GPU that the memory was allocated on.
    pub fn device(&self) -> Device {
        self.0.device()
    }

    /// The address, for a library call that writes the memory on `stream`.
    ///
    /// That call is ordered as a launch would be, if you enqueue it before you next use the buffer
    /// or drop it.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the stream's GPU cannot address the memory.
    pub fn device_ptr_mut(&mut self, stream: &Stream) -> Result<*mut T> {
        self.0.declare(&mut stream.begin()?, Access::Write)
    }
}
