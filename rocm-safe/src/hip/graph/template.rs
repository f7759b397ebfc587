//! Captured work before it is instantiated.

use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::{io, ptr};

use hip_sys::{Hip, ihipGraph};

use super::node::GraphNode;
use crate::hip::runtime::device::Device;
use crate::hip::runtime::memory_file;
use crate::hip::runtime::start::Handle;
use crate::hip::runtime::status::c_string;
use crate::hip::stream::capture::{Captured, Holdings};
use crate::runtime::call::call;
use crate::{Error, Result};

pub(super) struct Template {
    pub(super) raw: Arc<RawGraph>,
    /// In topological order: each comes after the nodes that it depends on.
    pub(super) nodes: Vec<GraphNode>,
    /// Whether each node depends on just the one before it.
    pub(super) is_chain: bool,
    pub(super) holdings: Holdings,
}

/// Owns a `hipGraph_t`.
pub(super) struct RawGraph {
    pub(super) device: Device,
    pub(super) handle: Handle<ihipGraph>,
    nodes: usize,
}

/// `Workaround::GraphRecurses`: HIP recurses once for each node. So for a graph with many `nodes`,
/// `call` runs on a thread with a large stack.
fn walk(device: Device, nodes: usize, call: impl FnOnce(&Hip) -> Result<()> + Send) -> Result<()> {
    // HIP 7.2 takes about 300 bytes a node.
    const BYTES_A_NODE: usize = 1024;
    const FITS_ANY_THREAD: usize = 256;
    let call = || call(&*device.enter()?);
    if nodes <= FITS_ANY_THREAD {
        return call();
    }
    crate::runtime::on_large_stack(nodes.saturating_mul(BYTES_A_NODE) + (256 << 10), call)
}

impl RawGraph {
    pub(super) fn walk(&self, call: impl FnOnce(&Hip) -> Result<()> + Send) -> Result<()> {
        walk(self.device, self.nodes, call)
    }

    pub(super) fn to_dot(&self) -> Result<String> {
        let failed = |cause| Error::io("cannot take the graph's DOT from HIP", cause);
        // HIP only writes to a path.
        let file = memory_file::create(c"graph.dot", 0).map_err(failed)?;
        let path = c_string("the path", &format!("/proc/self/fd/{}", file.as_raw_fd()))?;
        // SAFETY: the graph and its modules are alive. With a flag, HIP would print a kernel's name
        // into a buffer that a long one overruns.
        self.walk(|hip| unsafe {
            call!(hip.hipGraphDebugDotPrint(self.handle.get(), path.as_ptr(), 0))
        })?;
        io::read_to_string(file).map_err(failed)
    }
}

impl Drop for RawGraph {
    fn drop(&mut self) {
        let (device, handle, nodes) = (self.device, self.handle, self.nodes);
        // SAFETY: nothing else refers to the graph. A replay runs a copy of it.
        let destroy = move |hip: &Hip| unsafe { call!(hip.hipGraphDestroy(handle.get())) };
        crate::runtime::dispose(|| true, move || walk(device, nodes, destroy));
    }
}

impl Template {
    pub(super) fn new(device: Device, captured: Captured) -> Result<Self> {
        let handle = captured.graph;
        let mut raw = RawGraph {
            device,
            handle,
            nodes: 0,
        };
        let (hip, graph) = (device.enter()?, handle.get());
        // SAFETY: the graph is alive. With no list, HIP only counts.
        unsafe { call!(hip.hipGraphGetNodes(graph, ptr::null_mut(), &mut raw.nodes))? };
        // There is room for one edge more than a chain has, so that an extra edge is noticed.
        let [mut handles, mut from, mut to] = [(); 3].map(|()| vec![ptr::null_mut(); raw.nodes]);
        let (mut count, mut edges) = (raw.nodes, raw.nodes);
        if count > 0 {
            // SAFETY: each list has room for the number that HIP is given.
            unsafe {
                call!(hip.hipGraphGetNodes(graph, handles.as_mut_ptr(), &mut count))?;
                call!(hip.hipGraphGetEdges(graph, from.as_mut_ptr(), to.as_mut_ptr(), &mut edges))?;
            }
        }
        let is_chain = count == 0
            || edges == count - 1
                && from[..edges] == handles[..edges]
                && to[..edges] == handles[1..];

        let mut launches = captured.launches.into_iter().peekable();
        let mut nodes = Vec::with_capacity(count);
        for handle in handles {
            let is_2d = captured.copies.get(&handle.addr()).copied();
            // SAFETY: the node is one of the graph's.
            let mut node = unsafe { GraphNode::read(&hip, handle, is_2d)? };
            node.launched = launches.next_if(|launch| launch.node.get() == handle);
            nodes.push(node);
        }
        Ok(Self {
            raw: Arc::new(raw),
            nodes,
            is_chain,
            holdings: captured.holdings,
        })
    }
}
