//! A library's work on one of our streams.

use std::ffi::c_void;

use bytemuck::Pod;
use hip_sys::hipStream_t;

use crate::Result;
use crate::hip::graph::shared_arguments;
use crate::hip::stream::capture::KeepAlive;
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
/// Make the library call before the borrows of the declared buffers end, and make no other call on
/// a stream while you hold this. A thread may hold several from [`Work::begin_live`] if their
/// streams differ, and must drop them in reverse order.
pub(crate) struct Work<'a>(Operation<'a>);

impl<'a> Work<'a> {
    /// Begins work that a capture can record. Fails unless the stream is on `device`, the GPU of
    /// the library's object. The error calls that object `what`.
    pub(crate) fn begin(stream: &'a Stream, what: &str, device: Device) -> Result<Self> {
        stream.check_device(what, device)?;
        stream.begin().map(Self)
    }

    /// As [`Work::begin`], but fails if the stream is being captured.
    pub(crate) fn begin_live(stream: &'a Stream, what: &str, device: Device) -> Result<Self> {
        stream.check_device(what, device)?;
        stream.begin_live(what).map(Self)
    }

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
    pub(crate) fn is_captured(&self) -> bool {
        !self.0.is_live()
    }

    /// Whether this HIP has `Workaround::GraphSharesArguments`: a graph could then get the
    /// arguments of any launch that is not made inside [`Work::launch`].
    pub(crate) fn graphs_share_arguments(&self) -> bool {
        self.0.stream.device().has(Workaround::GraphSharesArguments)
    }

    /// Puts the work after the last write of `view`, and gives the address.
    pub(crate) fn reads<T: Pod>(&mut self, view: DeviceView<'_, T>) -> Result<*const T> {
        Ok(view.declare(&mut self.0, Access::Read)?.cast_const())
    }

    /// Puts the work after every use of `view`, and gives the address. The work may read it too.
    pub(crate) fn writes<T: Pod>(&mut self, view: &mut DeviceViewMut<'_, T>) -> Result<*mut T> {
        view.0.declare(&mut self.0, Access::Write)
    }

    /// Runs the library call that launches kernels. That call must not wait for another thread.
    pub(crate) fn launch(&self, call: impl FnOnce() -> Result<()>) -> Result<()> {
        let hip = &self.0;
        if hip.stream.device().has(Workaround::StickyLastError) {
            return call().inspect_err(|_| self.forget_last_error());
        }
        let _apart = shared_arguments::lock(hip.stream.device(), self.is_captured());
        // `Workaround::LaunchHidesFailure`: the library may report success after a failed launch.
        // On these releases each HIP call sets the last error, so we read that afterwards.
        self.forget_last_error();
        call()?;
        // SAFETY: it only reads and resets a value of this thread.
        unsafe { call!(hip.hipGetLastError()) }
    }

    /// `Workaround::StickyLastError`: clears HIP's last error. A library reads that after its
    /// launch, and would take an earlier call's error for its own.
    pub(crate) fn forget_last_error(&self) {
        // SAFETY: it only reads and resets a value of this thread.
        let _ = unsafe { self.0.hipGetLastError() };
    }

    /// Has the graph, if the work goes into one, keep `value` alive.
    pub(crate) fn keep(&mut self, value: KeepAlive) {
        if let Some(recording) = self.0.recording() {
            recording.keep(value);
        }
    }
}
