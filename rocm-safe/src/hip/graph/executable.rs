//! Work that has been captured, and is replayed.

use std::mem::{self, ManuallyDrop};
use std::sync::Arc;
use std::{fmt, ptr};

use hip_sys::{hipGraphExec, hipGraphExec_t, hipGraphNode};

use super::flush::Flush;
use super::node::GraphNode;
use super::shared_arguments;
use super::template::{RawGraph, Template};
use crate::hip::runtime::device::Device;
use crate::hip::runtime::output;
use crate::hip::runtime::start::Handle;
use crate::hip::stream::handle::Stream;
use crate::hip::stream::idle::dispose_when_idle;
use crate::runtime::call::call;
use crate::{Error, Result};

/// Captured work, instantiated and ready to replay.
///
/// It holds its buffers and modules, so dropping those first is harmless. Dropping the graph
/// waits for all work on its GPU.
///
/// ```no_run
/// use rocm_safe::hip::{Device, GraphNodeKind};
///
/// let stream = Device::new(0)?.create_stream()?;
/// let (mut x, mut y) = (stream.alloc::<u32>(2)?, stream.alloc::<u32>(2)?);
/// let mut graph = stream.capture(|stream| {
///     stream.fill(&mut x, 7)?;
///     stream.copy(&x, &mut y)
/// })?;
/// let kinds: Vec<_> = graph.nodes().iter().map(|node| node.kind()).collect();
/// assert_eq!(kinds, [GraphNodeKind::Fill, GraphNodeKind::Copy]);
/// assert!(graph.to_dot()?.starts_with("digraph"));
///
/// // SAFETY: the graph has no kernel, and no other thread uses its buffers.
/// unsafe { graph.launch(&stream)? };
/// assert_eq!(stream.download(&y)?, [7, 7]);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[doc(alias = "hipGraph_t", alias = "hipGraphExec_t", alias = "CudaGraph")]
#[doc(alias = "hipGraphDestroy", alias = "hipGraphExecDestroy")]
pub struct Graph {
    /// What the next replay does.
    pub(super) template: Template,
    /// `None` after an update has failed half way.
    pub(super) instance: Option<Instance>,
}

/// A `hipGraphExec_t`. It has no destructor, and leaks unless [`Instance::retire`] is called.
pub(super) struct Instance {
    pub(super) raw: Handle<hipGraphExec>,
    /// The graph that it was instantiated from. HIP identifies the instance's nodes by that graph's
    /// node handles, which are in `keys`.
    origin: Arc<RawGraph>,
    pub(super) keys: Vec<Handle<hipGraphNode>>,
    /// How many nodes have been given new parameters.
    pub(super) rewrites: usize,
    /// Set after an update, and run before the next replay.
    pub(super) flush: Option<Flush>,
}

impl Instance {
    pub(super) fn new(template: &Template) -> Result<Self> {
        let (origin, mut raw) = (template.raw.clone(), Handle::new(ptr::null_mut()));
        origin.walk(|hip| {
            let mut made = ptr::null_mut();
            // SAFETY: the graph is alive, and the pointer is to a local.
            unsafe { call!(hip.hipGraphInstantiateWithFlags(&mut made, origin.handle.get(), 0))? };
            raw = Handle::new(made);
            Ok(())
        })?;
        Ok(Self {
            raw,
            origin,
            keys: template.nodes.iter().map(|node| node.raw).collect(),
            rewrites: 0,
            flush: None,
        })
    }

    /// Destroys it once its replays have finished, and then drops `used`.
    pub(super) fn retire(self, used: impl Send + 'static) {
        let Self { raw, origin, .. } = self;
        let (device, held) = (origin.device, ManuallyDrop::new((origin, used)));
        dispose_when_idle(device, move || {
            // SAFETY: no replay is in flight, and nothing else refers to it.
            (held.0).walk(|hip| unsafe { call!(hip.hipGraphExecDestroy(raw.get())) })?;
            drop(ManuallyDrop::into_inner(held));
            Ok(())
        });
    }
}

impl Graph {
    pub(super) fn new(template: Template) -> Result<Self> {
        let instance = Some(Instance::new(&template)?);
        Ok(Self { template, instance })
    }

    /// The GPU that it was captured on.
    pub fn device(&self) -> Device {
        self.template.raw.device
    }

    /// The instantiated graph's handle. It lives until this graph is changed or dropped.
    pub fn as_raw(&self) -> hipGraphExec_t {
        (self.instance.as_ref()).map_or(ptr::null_mut(), |instance| instance.raw.get())
    }

    /// Its pieces of work, in the order that they were captured and run in.
    ///
    /// A launch is one node. A fill with a wide value, or a library's call, may be several.
    #[doc(alias = "hipGraphGetNodes", alias = "hipGraphGetEdges")]
    pub fn nodes(&self) -> &[GraphNode] {
        &self.template.nodes
    }

    /// HIP's picture of the nodes and their order, in Graphviz's language.
    ///
    /// # Errors
    /// [`Error::Io`] when the process may open no more files.
    #[doc(alias = "hipGraphDebugDotPrint")]
    pub fn to_dot(&self) -> Result<String> {
        self.template.raw.to_dot()
    }

    /// Replays the graph on `stream`, in order with other work on its buffers.
    ///
    /// # Safety
    /// Each launch in it, captured or [set](Self::set_launch), is sound as
    /// [`Function::launch`](crate::hip::Function::launch) asks, with what the buffers hold by then.
    /// The call borrows each of the graph's buffers again, as it was borrowed then: no other thread
    /// is using one in a way that this conflicts with, and no host slice of a
    /// [`ManagedBuffer`](crate::hip::ManagedBuffer) is either. If it holds RCCL's calls, every rank
    /// replays them, in the same order with its other calls.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the stream is on another GPU. [`Error::InvalidState`] in a
    /// capture, and after a change that HIP failed in the middle of.
    #[doc(alias = "hipGraphLaunch")]
    pub unsafe fn launch(&mut self, stream: &Stream) -> Result<()> {
        let device = self.device();
        stream.check_device("the graph", device)?;
        let Some(instance) = &mut self.instance else {
            let message = "the graph's last change failed half way: update it again";
            return Err(Error::invalid_state(message));
        };
        let replay = stream.begin_live("a graph's launch")?;
        self.template.holdings.acquire(&replay, replay.stream)?;
        if let Some(flush) = instance.flush {
            flush.before(&replay)?;
            instance.flush = None;
        }
        output::before_kernels();
        let _alone = shared_arguments::lock(device, true);
        // SAFETY: the graph, its memory and its modules are alive; the rest is the caller's.
        unsafe { call!(replay.hipGraphLaunch(instance.raw.get(), stream.as_raw())) }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        let holdings = mem::take(&mut self.template.holdings);
        // Another library may have tied resources to the captured `hipGraph_t`. After an update
        // only the template's graph holds those, so it must outlive the replays too.
        let used = (holdings, self.template.raw.clone());
        match self.instance.take() {
            Some(instance) => instance.retire(used),
            // Replays of the instance that was lost may still run.
            None => drop_when_idle(self.device(), used),
        }
    }
}

/// Drops `value` once all work on `device` has finished, or leaks it if that cannot be confirmed.
pub(super) fn drop_when_idle(device: Device, value: impl Send + 'static) {
    let value = ManuallyDrop::new(value);
    dispose_when_idle(device, move || {
        drop(ManuallyDrop::into_inner(value));
        Ok(())
    });
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph")
            .field("device", &self.device())
            .field("raw", &self.as_raw())
            .finish_non_exhaustive()
    }
}
