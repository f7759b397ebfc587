//! Work that has been captured, and is replayed.

use std::mem::{self, ManuallyDrop};
use std::{fmt, ptr};

use hip_sys::{Hip, hipGraphExec, hipGraphExec_t, ihipGraph};

#[cfg(doc)]
use crate::Error;
use crate::call::call;
use crate::hip::runtime::device::Device;
use crate::hip::runtime::output;
use crate::hip::runtime::start::Handle;
use crate::hip::stream::capture::{Captured, Holdings};
use crate::hip::stream::handle::Stream;
use crate::hip::stream::idle::dispose_when_idle;
use crate::{Result, process};

/// Captured work, instantiated and ready to replay.
///
/// It holds its buffers and modules, so dropping those first is harmless. Dropping the graph
/// waits for all work on its GPU.
#[doc(alias = "hipGraph_t", alias = "hipGraphExec_t", alias = "CudaGraph")]
#[doc(alias = "hipGraphDestroy", alias = "hipGraphExecDestroy")]
pub struct Graph {
    device: Device,
    template: Handle<ihipGraph>,
    executable: Handle<hipGraphExec>,
    nodes: usize,
    holdings: Holdings,
}

/// `Workaround::GraphRecurses`: runs a call that walks `nodes` nodes where the stack has room.
fn walk(device: Device, nodes: usize, call: impl FnOnce(&Hip) -> Result<()> + Send) -> Result<()> {
    // HIP 7.2 takes about 300 bytes a node.
    const BYTES_A_NODE: usize = 1024;
    const FITS_ANY_THREAD: usize = 256;
    let call = || call(&*device.enter()?);
    if nodes <= FITS_ANY_THREAD {
        return call();
    }
    process::on_large_stack(nodes.saturating_mul(BYTES_A_NODE) + (256 << 10), call)
}

impl Graph {
    pub(super) fn new(device: Device, captured: Captured) -> Result<Self> {
        let mut graph = Self {
            device,
            template: captured.graph,
            executable: Handle::new(ptr::null_mut()),
            nodes: 0,
            holdings: captured.holdings,
        };
        let (hip, template) = (device.enter()?, graph.template.get());
        // SAFETY: the graph is alive. With no list, HIP only counts.
        unsafe { call!(hip.hipGraphGetNodes(template, ptr::null_mut(), &mut graph.nodes))? };
        Ok(graph)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.nodes == 0
    }

    pub(super) fn instantiate(&mut self) -> Result<()> {
        walk(self.device, self.nodes, |hip| {
            let mut raw = ptr::null_mut();
            // SAFETY: the graph is alive, and the pointer is to a local.
            unsafe { call!(hip.hipGraphInstantiateWithFlags(&mut raw, self.template.get(), 0))? };
            self.executable = Handle::new(raw);
            Ok(())
        })
    }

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
        let replay = stream.begin_live("a graph's launch")?;
        self.holdings.acquire(&replay)?;
        output::before_kernels();
        // SAFETY: the graph, its memory and its modules are alive; the rest is the caller's.
        unsafe { call!(replay.hipGraphLaunch(self.as_raw(), stream.as_raw())) }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        let (device, nodes) = (self.device, self.nodes);
        let (template, executable) = (self.template, self.executable);
        let holdings = ManuallyDrop::new(mem::take(&mut self.holdings));
        let release = move || {
            // SAFETY: no replay is in flight, and nothing else refers to the two.
            walk(device, nodes, |hip| unsafe {
                if !executable.get().is_null() {
                    call!(hip.hipGraphExecDestroy(executable.get()))?;
                }
                call!(hip.hipGraphDestroy(template.get()))
            })?;
            drop(ManuallyDrop::into_inner(holdings));
            Ok(())
        };
        match executable.get().is_null() {
            true => process::dispose(|| true, release),
            false => dispose_when_idle(device, release),
        }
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
