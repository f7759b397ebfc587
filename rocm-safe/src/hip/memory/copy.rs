//! Copies between host slices and device memory, and within and between GPUs.

use bytemuck::Pod;

use super::allocation::Region;
use super::bounce;
use super::buffer::DeviceBuffer;
use super::rectangle::Rectangle;
use super::seams::Seams;
use super::view::{DeviceView, DeviceViewMut};
use crate::error::Detail;
use crate::hip::runtime::output;
use crate::hip::stream::handle::Stream;
use crate::hip::stream::operation::Operation;
use crate::hip::stream::order::Access;
use crate::runtime::Place;
use crate::runtime::call::call;
use crate::{Error, Result};

#[inline]
fn check_lengths(source: usize, destination: usize) -> Result<()> {
    if source == destination {
        return Ok(());
    }
    Err(Error::invalid_argument(format!(
        "the source has {source} elements, but the destination has {destination}"
    )))
}

/// An empty vector with room for `len` elements. A GPU may have more memory than its host.
pub(in crate::hip) fn host_vec<T>(len: usize) -> Result<Vec<T>> {
    let mut data = Vec::new();
    data.try_reserve_exact(len).map_err(|_| {
        let message = format!("out of memory: the host cannot hold {len} elements");
        Error::OutOfMemory(Detail::new(message))
    })?;
    Ok(data)
}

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
        let mut data = host_vec(source.len())?;
        // SAFETY: the vector has room for the elements, and the copy has written them all before
        // the length is set.
        unsafe {
            self.copy_blocking(source, data.as_mut_ptr(), source.len(), Access::Read)?;
            data.set_len(source.len());
        }
        Ok(data)
    }

    /// Copies from the host. Blocks for the stream's earlier work and the copy.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the lengths differ or the destination is on another GPU,
    /// [`Error::InvalidState`] in a capture.
    #[doc(
        alias = "hipMemcpy",
        alias = "hipMemcpyWithStream",
        alias = "hipMemcpyHtoD"
    )]
    #[doc(alias = "memcpy_htod")]
    pub fn copy_to_device<'a, T: Pod>(
        &self,
        source: &[T],
        destination: impl Into<DeviceViewMut<'a, T>>,
    ) -> Result<()> {
        let host = source.as_ptr().cast_mut();
        // SAFETY: the slice is only read, and is borrowed for the whole call.
        unsafe { self.copy_blocking(destination.into().0, host, source.len(), Access::Write) }
    }

    /// Copies to the host. Blocks for the stream's earlier work and the copy.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the lengths differ or the source is on another GPU,
    /// [`Error::InvalidState`] in a capture.
    #[doc(
        alias = "hipMemcpy",
        alias = "hipMemcpyWithStream",
        alias = "hipMemcpyDtoH"
    )]
    #[doc(alias = "memcpy_dtoh")]
    pub fn copy_to_host<'a, T: Pod>(
        &self,
        source: impl Into<DeviceView<'a, T>>,
        destination: &mut [T],
    ) -> Result<()> {
        let (host, len) = (destination.as_mut_ptr(), destination.len());
        // SAFETY: the slice is borrowed for the whole call, and any bytes are a valid `T`.
        unsafe { self.copy_blocking(source.into(), host, len, Access::Read) }
    }

    /// Copies within a GPU or between two, as work on this stream. The host does not wait.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the lengths differ, or neither side is on this stream's GPU.
    #[doc(
        alias = "hipMemcpyDtoDAsync",
        alias = "hipMemcpyPeerAsync",
        alias = "memcpy_dtod"
    )]
    pub fn copy<'a, 'b, T: Pod>(
        &self,
        source: impl Into<DeviceView<'a, T>>,
        destination: impl Into<DeviceViewMut<'b, T>>,
    ) -> Result<()> {
        let (source, destination) = (source.into(), destination.into());
        check_lengths(source.len(), destination.len())?;
        let shape = Rectangle::new(source.region.bytes, 1);
        self.copy_shape(source, destination, shape)
    }

    /// `shape` is in bytes, and fits both sides.
    pub(super) fn copy_shape<T: Pod>(
        &self,
        source: DeviceView<'_, T>,
        destination: DeviceViewMut<'_, T>,
        shape: Rectangle,
    ) -> Result<()> {
        let (from, to) = (source.region, destination.0.region);
        self.check_device_copy(from, to)?;
        let local = from.is_on(self.device()) && to.is_on(self.device());
        if !local && (from.is_global() || to.is_global()) {
            return Place::without_waiting(|| self.copy_global(source, destination, shape));
        }
        let mut hip = self.begin()?;
        // `Workaround::CopyChangesGpu`.
        from.allocation.open_to(to.allocation.device)?;
        to.allocation.open_to(from.allocation.device)?;
        hip.uses(from, Access::Read)?;
        hip.uses(to, Access::Write)?;
        let on_host = from.is_managed() && to.is_managed();
        let seams = Seams::of_both([to, from]);
        let copy = |(to_offset, from_offset, piece)| {
            let to = to.address().wrapping_byte_add(to_offset);
            let from = from.address().wrapping_byte_add(from_offset);
            // SAFETY: the part is within both sides, which are ordered on the stream.
            seams.cut((to, from), piece, |to, from, part| unsafe {
                bounce::copy(&hip, to, from, part, on_host)
            })
        };
        // `Workaround::RectangleIgnoresPeers`, and `Workaround::GraphCopiesOnHost`.
        match local && (hip.is_live() || !on_host) {
            true => shape.pieces(usize::MAX).try_for_each(copy),
            false => shape.rows().try_for_each(copy),
        }
    }

    /// `Workaround::GlobalHasNoPeers`: goes through a buffer on the variable's own GPU.
    #[cold]
    fn copy_global<T: Pod>(
        &self,
        source: DeviceView<'_, T>,
        mut destination: DeviceViewMut<'_, T>,
        shape: Rectangle,
    ) -> Result<()> {
        drop(self.enter_live("a copy between a module's variable and another GPU")?);
        let variable = match source.region.is_global() {
            true => source,
            false => destination.view(),
        };
        let near = match variable.device() {
            device if device == self.device() => self.clone(),
            device => device.create_stream()?,
        };
        near.wait_for(self)?;
        let mut middle = near.alloc(variable.len())?;
        near.copy(variable, &mut middle)?;
        if source.region.is_global() {
            return self.copy_shape(middle.view(), destination, shape);
        }
        self.copy_shape(source, middle.view_mut(), shape)?;
        near.copy(&middle, &mut destination)?;
        self.wait_for(&near)
    }

    fn check_device_copy(&self, from: Region<'_>, to: Region<'_>) -> Result<()> {
        let device = self.device();
        // HIP moves a copy that this GPU has no part in to another GPU's null stream.
        let elsewhere = |region: Region<'_>| !region.is_on(device);
        if elsewhere(from) && (elsewhere(to) || to.is_managed()) {
            from.check_on(self)?;
        }
        if elsewhere(to) && from.is_managed() {
            to.check_on(self)?;
        }
        Ok(())
    }

    /// Checks and orders a copy between `view` and `len` elements on the host.
    /// `access` is what happens to the view.
    #[inline]
    pub(in crate::hip) fn begin_host_copy<T: Pod>(
        &self,
        view: DeviceView<'_, T>,
        len: usize,
        access: Access,
    ) -> Result<Operation<'_>> {
        match access {
            Access::Read => check_lengths(view.len(), len)?,
            Access::Write => check_lengths(len, view.len())?,
        }
        view.region.check_on(self)?;
        let mut operation = self.begin_live("a copy to or from the host")?;
        operation.uses(view.region, access)?;
        Ok(operation)
    }

    /// # Safety
    /// `host` is valid for `len` elements: to write when the view is read, else to read.
    unsafe fn copy_blocking<T: Pod>(
        &self,
        view: DeviceView<'_, T>,
        host: *mut T,
        len: usize,
        access: Access,
    ) -> Result<()> {
        let hip = self.begin_host_copy(view, len, access)?.into_blocking()?;
        let bytes = view.region.bytes;
        if bytes == 0 {
            return hip.synchronize();
        }
        let (to, from, kind) = view.region.with_host(host.cast(), access);
        // SAFETY: the caller's promise.
        let seams = unsafe { Seams::with_host(view.region, host.cast())? };
        seams.cut((to, from), Rectangle::new(bytes, 1), |to, from, part| {
            // SAFETY: both sides hold that many bytes, the device side is ordered, and this call
            // returns only when the copy has ended.
            unsafe { call!(hip.hipMemcpyWithStream(to, from, part.width, kind, hip.raw_stream())) }
        })?;
        output::after_wait();
        Ok(())
    }
}
