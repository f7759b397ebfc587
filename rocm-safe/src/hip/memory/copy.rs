//! Copies between host slices and device memory, and within and between GPUs.

use std::ffi::c_void;

use bytemuck::Pod;
use hip_sys::hipMemcpyKind;

use super::allocation::Region;
use super::bounce;
use super::buffer::DeviceBuffer;
use super::piece::Piece;
use super::rectangle::Rectangle;
use super::view::{DeviceView, DeviceViewMut};
#[cfg(doc)]
use crate::Error;
use crate::Result;
use crate::hip::runtime::{output, pointer};
use crate::hip::stream::handle::Stream;
use crate::hip::stream::operation::Operation;
use crate::runtime::Place;
use crate::runtime::call::call;
use crate::types::view::{Access, check_lengths, host_vec};

impl Stream {
    /// A new buffer on this stream's GPU, with a copy of `data`. Blocks until it is there.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`], or [`Error::InvalidState`] in a capture.
    #[doc(alias = "clone_htod")]
    pub fn upload<T: Pod>(&self, data: &[T]) -> Result<DeviceBuffer<T>> {
        let mut buffer = self.alloc(data.len())?;
        self.copy_to_device(data, &mut buffer)?;
        Ok(buffer)
    }

    /// A new vector with a copy of `source`. Blocks for the stream's earlier work and the copy.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the source is on another GPU, [`Error::OutOfMemory`] when
    /// the host has no room, [`Error::InvalidState`] in a capture.
    #[doc(alias = "clone_dtoh")]
    pub fn download<'a, T: Pod>(&self, source: impl Into<DeviceView<'a, T>>) -> Result<Vec<T>> {
        let source = source.into();
        let mut data = host_vec::<T>(source.len())?;
        let (host, shape) = (data.as_mut_ptr().cast(), row(source.region));
        // SAFETY: the vector has room for the elements, and the copy has written them all before
        // the length is set.
        unsafe {
            self.copy_blocking(source.region, host, shape, Access::Read)?;
            data.set_len(source.len());
        }
        Ok(data)
    }

    /// Copies from the host. Blocks for the stream's earlier work and the copy.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the lengths differ or the destination is on another GPU,
    /// [`Error::InvalidState`] in a capture.
    #[doc(alias("hipMemcpy", "hipMemcpyWithStream", "hipMemcpyHtoD"))]
    #[doc(alias = "memcpy_htod")]
    pub fn copy_to_device<'a, T: Pod>(
        &self,
        source: &[T],
        destination: impl Into<DeviceViewMut<'a, T>>,
    ) -> Result<()> {
        let (host, view) = (source.as_ptr().cast_mut().cast(), destination.into().0);
        check_lengths(source.len(), view.len())?;
        // SAFETY: the slice is as long as the view, and is only read.
        unsafe { self.copy_blocking(view.region, host, row(view.region), Access::Write) }
    }

    /// Copies to the host. Blocks for the stream's earlier work and the copy.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the lengths differ or the source is on another GPU,
    /// [`Error::InvalidState`] in a capture.
    #[doc(alias("hipMemcpy", "hipMemcpyWithStream", "hipMemcpyDtoH"))]
    #[doc(alias = "memcpy_dtoh")]
    pub fn copy_to_host<'a, T: Pod>(
        &self,
        source: impl Into<DeviceView<'a, T>>,
        destination: &mut [T],
    ) -> Result<()> {
        let (host, view) = (destination.as_mut_ptr().cast(), source.into());
        check_lengths(view.len(), destination.len())?;
        // SAFETY: the slice is as long as the view, and any bytes are a valid `T`.
        unsafe { self.copy_blocking(view.region, host, row(view.region), Access::Read) }
    }

    /// Copies within a GPU or between two, as work on this stream. The host does not wait.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the lengths differ, or neither side is on this stream's GPU.
    #[doc(alias("hipMemcpyDtoDAsync", "hipMemcpyPeerAsync", "memcpy_dtod"))]
    pub fn copy<'a, 'b, T: Pod>(
        &self,
        source: impl Into<DeviceView<'a, T>>,
        destination: impl Into<DeviceViewMut<'b, T>>,
    ) -> Result<()> {
        let (source, destination) = (source.into(), destination.into());
        check_lengths(source.len(), destination.len())?;
        self.copy_shape(source.region, destination.0.region, row(source.region))
    }

    /// Copies a rectangle from the host. Blocks for the stream's earlier work and the copy.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the rectangle does not fit a side or the destination is on
    /// another GPU, [`Error::InvalidState`] in a capture.
    #[doc(alias = "hipMemcpy2D")]
    pub fn copy_2d_to_device<'a, T: Pod>(
        &self,
        source: &[T],
        destination: impl Into<DeviceViewMut<'a, T>>,
        rectangle: Rectangle,
    ) -> Result<()> {
        let (host, view) = (source.as_ptr().cast_mut().cast(), destination.into().0);
        let shape = rectangle.in_bytes::<T>(source.len(), view.len())?;
        // SAFETY: the shape fits the slice, which is only read.
        unsafe { self.copy_blocking(view.region, host, shape, Access::Write) }
    }

    /// Copies a rectangle to the host. Blocks for the stream's earlier work and the copy.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the rectangle does not fit a side or the source is on
    /// another GPU, [`Error::InvalidState`] in a capture.
    #[doc(alias = "hipMemcpy2D")]
    pub fn copy_2d_to_host<'a, T: Pod>(
        &self,
        source: impl Into<DeviceView<'a, T>>,
        destination: &mut [T],
        rectangle: Rectangle,
    ) -> Result<()> {
        let (host, view) = (destination.as_mut_ptr().cast(), source.into());
        let shape = rectangle.in_bytes::<T>(view.len(), destination.len())?;
        // SAFETY: the shape fits the slice, and any bytes are a valid `T`.
        unsafe { self.copy_blocking(view.region, host, shape, Access::Read) }
    }

    /// Copies a rectangle within a GPU or between two, as work on this stream. Between GPUs it
    /// goes a row at a time.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the rectangle does not fit a side, or neither side is on
    /// this stream's GPU.
    #[doc(alias = "hipMemcpy2DAsync")]
    pub fn copy_2d<'a, 'b, T: Pod>(
        &self,
        source: impl Into<DeviceView<'a, T>>,
        destination: impl Into<DeviceViewMut<'b, T>>,
        rectangle: Rectangle,
    ) -> Result<()> {
        let (source, destination) = (source.into(), destination.into());
        let shape = rectangle.in_bytes::<T>(source.len(), destination.len())?;
        self.copy_shape(source.region, destination.0.region, shape)
    }

    /// `shape` is in bytes, and fits both sides. The caller has borrowed `to` to write.
    fn copy_shape(&self, from: Region<'_>, to: Region<'_>, shape: Rectangle) -> Result<()> {
        let is_remote = |region: Region<'_>| !region.is_on(self.device());
        // HIP would move a copy that involves no memory of this GPU to another's default stream.
        if is_remote(from) && (is_remote(to) || to.is_managed()) {
            from.check_on(self)?;
        }
        if is_remote(to) && from.is_managed() {
            to.check_on(self)?;
        }
        let is_local = !is_remote(from) && !is_remote(to);
        if !is_local && (from.is_global() || to.is_global()) {
            return Place::without_waiting(|| self.copy_global(from, to, shape));
        }
        let mut hip = self.begin()?;
        // `Workaround::CopyChangesGpu`.
        from.allocation.open_to(to.allocation.device)?;
        to.allocation.open_to(from.allocation.device)?;
        hip.uses(from, Access::Read)?;
        hip.uses(to, Access::Write)?;
        let on_host = from.is_managed() && to.is_managed();
        // `Workaround::RectangleIgnoresPeers`, and `Workaround::GraphCopiesOnHost`.
        let rows = match is_local && (hip.is_live() || !on_host) {
            true => usize::MAX,
            false => 1,
        };
        let growable = [to, from].map(|region| region.allocation.reservation());
        for tile in Piece::new(to.address(), from.address(), shape).tiles(usize::MAX, rows) {
            // SAFETY: the part is within both sides, which are ordered on the stream.
            tile.cut(growable, |part| unsafe {
                bounce::copy(&hip, part, on_host)
            })?;
        }
        Ok(())
    }

    /// `Workaround::GlobalHasNoPeers`: goes through a buffer on the variable's own GPU.
    fn copy_global(&self, from: Region<'_>, to: Region<'_>, shape: Rectangle) -> Result<()> {
        drop(self.enter_live("a copy between a module's variable and another GPU")?);
        let variable = if from.is_global() { from } else { to };
        let near = match variable.allocation.device {
            device if device == self.device() => self.clone(),
            device => device.create_stream()?,
        };
        near.wait_for(self)?;
        let middle = near.alloc::<u8>(variable.bytes)?;
        let middle = middle.view().region;
        near.copy_shape(variable, middle, row(variable))?;
        if from.is_global() {
            return self.copy_shape(middle, to, shape);
        }
        self.copy_shape(from, middle, shape)?;
        near.copy_shape(middle, to, row(to))?;
        self.wait_for(&near)
    }

    /// Checks and orders a copy between `region` and `host`. `access` is what happens to the region.
    ///
    /// # Safety
    /// The memory at `host` is not freed during the call.
    #[inline]
    pub(super) unsafe fn begin_host_copy(
        &self,
        region: Region<'_>,
        host: *mut c_void,
        shape: Rectangle,
        access: Access,
    ) -> Result<(Operation<'_>, Piece)> {
        region.check_on(self)?;
        let mut operation = self.begin_live("a copy to or from the host")?;
        if let Some(reservation) = region.allocation.reservation()
            // SAFETY: the caller's promise.
            && let Some(pinned) = unsafe { pointer::look_up(host)? }
        {
            // `Workaround::CopyChangesGpu`.
            reservation.open_to(pinned.device())?;
        }
        operation.uses(region, access)?;
        let (to, from, kind) = match access {
            Access::SharedWrite | Access::Write => {
                (region.address(), host, hipMemcpyKind::hipMemcpyHostToDevice)
            }
            Access::Read => (host, region.address(), hipMemcpyKind::hipMemcpyDeviceToHost),
        };
        let piece = Piece::new(to, from, shape);
        Ok((operation, Piece { kind, ..piece }))
    }

    /// # Safety
    /// `shape` is in bytes and fits both sides. `host` may be written if the region is read.
    unsafe fn copy_blocking(
        &self,
        region: Region<'_>,
        host: *mut c_void,
        shape: Rectangle,
        access: Access,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        let (operation, piece) = unsafe { self.begin_host_copy(region, host, shape, access)? };
        let hip = operation.into_blocking()?;
        let growable = [region.allocation.reservation(), None];
        let check_source = || match access {
            Access::Read => self.sources().check(),
            Access::SharedWrite | Access::Write => Ok(()),
        };
        if shape.height != 1 || shape.width == 0 {
            // SAFETY: the caller's promise, and the wait outlasts the copy even if a part fails.
            let copied = piece.cut(growable, |part| unsafe { part.enqueue(&hip) });
            copied.and(hip.synchronize())?;
            return check_source();
        }
        piece.cut(growable, |part| {
            let (bytes, stream) = (part.shape.width, hip.raw_stream());
            // SAFETY: the caller's promise, and this call returns only when the copy has ended.
            unsafe { call!(hip.hipMemcpyWithStream(part.to, part.from, bytes, part.kind, stream)) }
        })?;
        output::after_wait();
        check_source()
    }
}

/// The shape of a plain copy of all of `region`.
#[inline]
fn row(region: Region<'_>) -> Rectangle {
    Rectangle::new(region.bytes, 1)
}
