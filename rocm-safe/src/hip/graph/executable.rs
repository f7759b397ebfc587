//! Work that is captured once and replayed.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, TryLockError};
use std::{fmt, ptr};

use hip_sys::{hipGraphExec, hipGraphExec_t, hipStreamCaptureMode, ihipGraph};

use crate::call::call;
use crate::hip::kernel::printf;
use crate::hip::memory::allocation::{Region, Tracked};
use crate::hip::runtime::start::Handle;
use crate::hip::stream::order::Access;
use crate::hip::{Device, Module, Stream};
use crate::process::{self};
use crate::{Error, Result};

thread_local!(static IS_CAPTURING: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });

/// While any stream captures, HIP fails a device-wide wait on any thread and spoils the capture.
static CAPTURING: RwLock<()> = RwLock::new(());

pub(in crate::hip) fn exclude_captures() -> Result<RwLockReadGuard<'static, ()>> {
    refuse_in_capture("waiting for a whole GPU")?;
    Ok(CAPTURING.read().unwrap_or_else(PoisonError::into_inner))
}

/// Runs a destructor's HIP calls once all work on `device` has ended.
///
/// It never waits for a capture, whose closure may be waiting for this thread.
pub(in crate::hip) fn dispose_when_idle(
    device: Device,
    release: impl FnOnce() -> Result<()> + Send + 'static,
) {
    process::dispose(
        || true,
        move || {
            let no_capture = CAPTURING.try_read();
            if matches!(no_capture, Err(TryLockError::WouldBlock)) {
                process::defer(
                    || true,
                    move || device.synchronize().and_then(|()| release()),
                );
                return Ok(());
            }
            device.wait_for_all()?;
            drop(no_capture);
            release()
        },
    );
}

fn refuse_in_capture(what: &str) -> Result<()> {
    if IS_CAPTURING.get() {
        let message = format!("{what} is not possible while this thread captures a graph");
        return Err(Error::invalid_state(message));
    }
    Ok(())
}

/// What captured work refers to.
#[derive(Default)]
pub(in crate::hip) struct Recording {
    /// By the allocation's address in our heap, and the range of its bytes.
    memory: HashMap<(usize, Range<usize>), (Arc<Tracked>, Access)>,
    modules: Vec<Module>,
}

impl Recording {
    pub(in crate::hip) fn add_memory(&mut self, region: Region<'_>, access: Access) {
        let tracked = region.allocation.track();
        let key = (Arc::as_ptr(tracked).addr(), region.range());
        let entry = self.memory.entry(key);
        let (_, noted) = entry.or_insert_with(|| (Arc::clone(tracked), access));
        if access == Access::Write {
            *noted = access;
        }
    }

    pub(in crate::hip) fn add_module(&mut self, module: &Module) -> Result<()> {
        printf::check_capture(module)?;
        if !self
            .modules
            .iter()
            .any(|held| held.as_raw() == module.as_raw())
        {
            self.modules.push(module.clone());
        }
        Ok(())
    }
}

/// Captured work, instantiated and ready to replay.
///
/// It holds its buffers and modules, so dropping those first is harmless. Dropping the graph
/// waits for all work on its GPU.
#[doc(alias = "hipGraph_t", alias = "hipGraphExec_t", alias = "CudaGraph")]
pub struct Graph {
    device: Device,
    template: Handle<ihipGraph>,
    executable: Handle<hipGraphExec>,
    recording: Recording,
}

/// A capture that ends however its closure does.
struct Capture(Stream);

impl Capture {
    fn end(&self) -> Result<Graph> {
        let Some(mut state) = self.0.lock_recording() else {
            return Err(Error::invalid_state("the stream is not capturing"));
        };
        let recording = state.take();
        let recording = recording.ok_or_else(|| Error::invalid_state("the capture has ended"))?;
        let hip = self.0.device().enter()?;
        let mut template = ptr::null_mut();
        // SAFETY: the stream is alive and locked, and the pointer is to a local.
        unsafe { call!(hip.hipStreamEndCapture(self.0.as_raw(), &mut template))? };
        Ok(Graph {
            device: self.0.device(),
            template: Handle::new(template),
            executable: Handle::new(ptr::null_mut()),
            recording,
        })
    }
}

impl Drop for Capture {
    fn drop(&mut self) {
        IS_CAPTURING.set(false);
        let _ = self.end();
    }
}

impl Device {
    /// Captures the work that `record` puts on the stream that it is given. None of it runs.
    ///
    /// Launches, fills and copies between device buffers can be captured, and so can a library's
    /// calls on [`Stream::as_raw`]. What involves the host cannot. Other streams go on as usual.
    /// One capture runs at a time, and [`Device::synchronize`] waits for it: `record` must not
    /// wait for a thread that calls either.
    ///
    /// ```no_run
    /// let device = rocm_safe::hip::Device::new(0)?;
    /// let stream = device.create_stream()?;
    /// let mut from = stream.alloc_zeroed::<u32>(2)?;
    /// let mut to = stream.alloc_zeroed::<u32>(2)?;
    /// let mut graph = device.capture(|stream| stream.copy(&from, &mut to))?;
    ///
    /// stream.copy_to_device(&[1, 2], &mut from)?;
    /// // SAFETY: the graph has no kernel, and no other thread uses its buffers.
    /// unsafe { graph.launch(&stream)? };
    /// assert_eq!(stream.download(&to)?, [1, 2]);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// The error of `record`, or [`Error::InvalidState`] inside another capture.
    #[doc(alias = "hipStreamBeginCapture", alias = "hipStreamEndCapture")]
    #[doc(alias = "hipGraphInstantiate", alias = "hipGraphInstantiateWithFlags")]
    #[doc(alias = "begin_capture", alias = "end_capture")]
    pub fn capture(self, record: impl FnOnce(&Stream) -> Result<()>) -> Result<Graph> {
        refuse_in_capture("another capture")?;
        let stream = Stream::for_capture(self)?;
        let mut graph = process::Place::without_waiting(|| {
            let _alone = CAPTURING.write().unwrap_or_else(PoisonError::into_inner);
            let hip = self.enter()?;
            // In the other modes, an allocation on any thread would spoil the capture.
            let mode = hipStreamCaptureMode::hipStreamCaptureModeRelaxed;
            // SAFETY: the stream is alive, and nobody else has it yet.
            unsafe { call!(hip.hipStreamBeginCapture(stream.as_raw(), mode))? };
            drop(hip);
            let capture = Capture(stream.clone());
            IS_CAPTURING.set(true);
            record(&stream)?;
            capture.end()
        })?;
        let hip = self.enter()?;
        let mut executable = ptr::null_mut();
        // SAFETY: the graph is alive, and the pointer is to a local.
        unsafe {
            call!(hip.hipGraphInstantiateWithFlags(&mut executable, graph.template.get(), 0))?
        };
        graph.executable = Handle::new(executable);
        Ok(graph)
    }
}

impl Graph {
    /// The GPU that it was captured on.
    pub fn device(&self) -> Device {
        self.device
    }

    /// The instantiated graph's handle. It lives as long as this graph.
    pub fn as_raw(&self) -> hipGraphExec_t {
        self.executable.get()
    }

    /// Replays the graph on `stream`, in order with other work on its buffers.
    ///
    /// # Safety
    /// Each captured launch is sound, as [`Function::launch`](crate::hip::Function::launch) asks, with
    /// what the buffers hold by then. The call borrows every captured buffer again, as it was
    /// borrowed in the capture: no other thread is using one in a way that this conflicts with,
    /// and no host slice of a [`ManagedBuffer`](crate::hip::ManagedBuffer) is either.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the stream is on another GPU, [`Error::InvalidState`] in a
    /// capture.
    #[doc(alias = "hipGraphLaunch")]
    pub unsafe fn launch(&mut self, stream: &Stream) -> Result<()> {
        stream.check_device("the graph", self.device)?;
        let hip = stream.begin_live("a graph's launch")?;
        for ((_, range), (memory, access)) in &self.recording.memory {
            memory.order.acquire(stream, range.clone(), *access)?;
        }
        printf::before_replay();
        // SAFETY: the graph, its memory and its modules are alive; the rest is the caller's.
        unsafe { call!(hip.hipGraphLaunch(self.as_raw(), stream.as_raw())) }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        let (device, template, executable) = (self.device, self.template, self.executable);
        let recording = std::mem::ManuallyDrop::new(std::mem::take(&mut self.recording));
        dispose_when_idle(device, move || {
            let hip = device.enter()?;
            // SAFETY: no replay is in flight, and nothing else refers to the two.
            unsafe {
                if !executable.get().is_null() {
                    call!(hip.hipGraphExecDestroy(executable.get()))?;
                }
                call!(hip.hipGraphDestroy(template.get()))?;
            }
            drop(std::mem::ManuallyDrop::into_inner(recording));
            Ok(())
        });
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph")
            .field("device", &self.device)
            .field("raw", &self.executable)
            .finish_non_exhaustive()
    }
}
