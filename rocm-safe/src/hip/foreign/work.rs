//! A library's work on one of our streams.

use std::ffi::c_void;
use std::fmt::Debug;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use bytemuck::Pod;
use hip_sys::hipStream_t;

use super::Object;
use crate::Result;
use crate::hip::graph::shared_arguments;
use crate::hip::memory::allocation::Region;
use crate::hip::stream::operation::Operation;
use crate::hip::stream::order::Access;
use crate::hip::{Device, DeviceView, DeviceViewMut, Stream};
use crate::runtime::call::call;
use crate::runtime::workaround::Workaround;

/// The address of memory that a library is given once, such as a workspace. Each call that uses
/// the memory must still declare it to its [`Work`].
pub(crate) fn address<T>(view: DeviceView<'_, T>) -> *mut c_void {
    view.region.address()
}

/// Held around one library call that enqueues work. Meanwhile the stream's GPU is current, an exit
/// waits, and no capture begins or ends on the stream.
///
/// The call is made before the borrows of the declared buffers end, and the thread makes no other
/// call on a stream meanwhile. It may hold several that [`Work::begin_live`] gave, if their streams
/// differ, and then drops them in reverse order.
pub(crate) struct Work<'a>(Operation<'a>);

impl<'a> Work<'a> {
    /// For work of `what`, an object of `device`, that a capture can record.
    #[inline(always)]
    pub(crate) fn begin(stream: &'a Stream, what: &str, device: Device) -> Result<Self> {
        stream.check_device(what, device)?;
        stream.begin().map(Self)
    }

    /// As [`Work::begin`], but a capture refuses it.
    #[inline]
    pub(crate) fn begin_live(stream: &'a Stream, what: &str, device: Device) -> Result<Self> {
        stream.check_device(what, device)?;
        stream.begin_live(what).map(Self)
    }

    #[inline]
    pub(crate) fn raw_stream(&self) -> hipStream_t {
        self.0.raw_stream()
    }

    /// Makes waits for this work fail if `source` is aborted. Fails if earlier work on the stream
    /// was, so that its output is not passed on.
    #[cfg(feature = "rccl")]
    pub(crate) fn belongs_to(&self, source: &crate::hip::stream::aborted::Abortable) -> Result<()> {
        let sources = self.0.stream.sources();
        sources.check()?;
        source.runs_on((!self.is_captured()).then_some(sources));
        Ok(())
    }

    /// Whether the work goes into a graph.
    #[inline]
    pub(crate) fn is_captured(&self) -> bool {
        !self.0.is_live()
    }

    /// Whether a graph may get the arguments of a launch that is not made by [`Work::launch`].
    pub(crate) fn graphs_share_arguments(&self) -> bool {
        self.0.stream.device().has(Workaround::GraphSharesArguments)
    }

    /// Puts the work after the last write of `view`, and gives the address.
    #[inline]
    pub(crate) fn reads<T: Pod>(&mut self, view: DeviceView<'_, T>) -> Result<*const T> {
        self.uses(view.region, Access::Read)?;
        Ok(view.region.address().cast_const().cast())
    }

    /// Puts the work after every use of `view`, and gives the address. The work may read it too.
    #[inline]
    pub(crate) fn writes<T: Pod>(&mut self, view: &mut DeviceViewMut<'_, T>) -> Result<*mut T> {
        self.uses(view.0.region, Access::Write)?;
        Ok(view.0.region.address().cast())
    }

    fn uses(&mut self, region: Region<'_>, access: Access) -> Result<()> {
        let stream = self.0.stream;
        if !region.is_reachable_from(stream.device()) {
            region.check_on(stream)?;
        }
        self.0.uses(region, access)
    }

    /// Runs the call on `object` that launches kernels, which must wait for no other thread.
    #[inline]
    pub(crate) fn launch(&self, object: &Object, call: impl FnOnce() -> Result<()>) -> Result<()> {
        if !object.has_sticky_errors {
            return self.launch_on_old_hip(call);
        }
        call().inspect_err(|_| self.forget_last_error())
    }

    #[inline(never)]
    fn launch_on_old_hip(&self, call: impl FnOnce() -> Result<()>) -> Result<()> {
        let hip = &self.0;
        let _apart = shared_arguments::lock(hip.stream.device(), self.is_captured());
        // `Workaround::LaunchHidesFailure`. Here each of HIP's calls sets the last error.
        self.forget_last_error();
        call()?;
        // SAFETY: it only reads and resets a value of this thread.
        unsafe { call!(hip.hipGetLastError()) }
    }

    /// `Workaround::StickyLastError`: a library may judge its launch by an earlier call's error.
    pub(crate) fn forget_last_error(&self) {
        // SAFETY: it only reads and resets a value of this thread.
        let _ = unsafe { self.0.hipGetLastError() };
    }

    /// Has the graph, if the work goes into one, keep `value` alive.
    #[inline]
    pub(crate) fn keep<T>(&mut self, value: &Arc<T>)
    where
        T: Debug + Send + Sync + UnwindSafe + RefUnwindSafe + 'static,
    {
        if let Some(recording) = self.0.recording() {
            recording.keep(value.clone());
        }
    }
}
