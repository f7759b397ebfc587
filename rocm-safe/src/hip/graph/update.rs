//! Changing a graph that is instantiated.
//!
//! HIP writes new arguments to new memory, or copies them at each replay, so a change does not
//! affect replays in flight. The buffers and modules that those still use are dropped on the worker
//! thread, which waits for them.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;
use std::{mem, ptr};

use hip_sys::{dim3, hipFunction_t, hipGraphExecUpdateResult, hipKernelNodeParams};

use super::capture::Capture;
use super::executable::{Graph, Instance, drop_when_idle};
use super::flush::Flush;
use super::node::{GraphNode, Work};
use super::shared_arguments;
use super::template::Template;
use crate::hip::runtime::dimensions::LaunchConfig;
use crate::hip::stream::capture::Ordered;
use crate::hip::stream::idle::sweep;
use crate::hip::stream::order::Access;
use crate::runtime::Place;
use crate::runtime::call::call;
use crate::runtime::workaround::Workaround;
use crate::{Error, Result};

/// Memory that a launch uses.
pub(in crate::hip) type Use = (Arc<dyn Ordered>, Range<usize>, Access);

impl Graph {
    /// Ends `capture`, and has later replays do its work in place of this graph's.
    ///
    /// Returns `true` if the graph was updated in place, which is possible when the same kernels,
    /// copies and fills come in the same order. Arguments, buffers, values and grids may all
    /// differ. Any other capture is instantiated anew. That also happens after many updates, to
    /// free the memory that HIP leaks in each.
    ///
    /// It does not wait. Replays in flight do the old work, and keep its buffers and modules.
    ///
    /// ```no_run
    /// let stream = rocm_safe::hip::Device::new(0)?.create_stream()?;
    /// let (mut x, mut y) = (stream.alloc_zeroed::<u32>(2)?, stream.alloc_zeroed::<u32>(2)?);
    /// let mut graph = stream.capture(|stream| stream.fill(&mut x, 1))?;
    ///
    /// let capture = stream.begin_capture()?;
    /// stream.fill(&mut y, 2)?;
    /// assert!(graph.update(capture)?);
    /// // SAFETY: the graph has no kernel, and no other thread uses its buffer.
    /// unsafe { graph.launch(&stream)? };
    /// assert_eq!([stream.download(&x)?, stream.download(&y)?], [[0, 0], [2, 2]]);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] for a capture on another GPU, and those of [`Capture::end`]. The
    /// graph is then as it was, or, if HIP had begun to change it, refuses to be launched.
    #[doc(alias = "hipGraphExecUpdate")]
    pub fn update(&mut self, capture: Capture) -> Result<bool> {
        let (device, other) = (self.device(), capture.device());
        if other != device {
            let message = format!("the graph is on {device}, but the capture is on {other}");
            return Err(Error::invalid_argument(message));
        }
        let next = capture.into_template()?;
        let in_place = self.can_become(&next)
            && self.rewrite(next.nodes.len(), |instance| {
                next.raw.walk(|hip| {
                    let (raw, graph) = (instance.raw.get(), next.raw.handle.get());
                    let (mut node, mut why) = (ptr::null_mut(), hipGraphExecUpdateResult(0));
                    let _alone = shared_arguments::lock(device, true);
                    // SAFETY: both are alive with their modules and memory, their nodes pair up,
                    // and the pointers are to locals.
                    unsafe { call!(hip.hipGraphExecUpdate(raw, graph, &mut node, &mut why)) }
                })
            });
        if !in_place {
            self.replace_instance(Some(Instance::new(&next)?));
        }
        let old = mem::replace(&mut self.template, next);
        let Template { raw, holdings, .. } = old;
        // Another library may free what its nodes use when their graph is destroyed, as RCCL does.
        match old.nodes.iter().all(|node| node.launched.is_some()) {
            true => drop(raw),
            false => crate::runtime::defer(sweep(device), move || {
                drop(raw);
                Ok(())
            }),
        }
        Place::without_waiting(|| {
            let outdated = holdings.outdated_by(&self.template.holdings);
            if !outdated.is_empty() {
                drop_when_idle(device, outdated);
            }
        });
        Ok(in_place)
    }

    /// Whether `hipGraphExecUpdate` can safely turn this graph into `next`. HIP's own checks are
    /// weaker, and a capture that passes only those gives a mixture of the two graphs.
    fn can_become(&self, next: &Template) -> bool {
        let (device, now) = (self.device(), &self.template);
        let any_packets = !device.has(Workaround::UpdateKeepsPackets);
        let any_copy =
            any_packets || now.holdings.is_local_to(device) && next.holdings.is_local_to(device);
        let pairs_up = |(old, new): (&GraphNode, &GraphNode)| match (old.work, new.work) {
            // `Workaround::UpdateChecksOldKernel`.
            (Work::Kernel { function: old, .. }, Work::Kernel { function: new, .. }) => old == new,
            (Work::Copy(Some(old)), Work::Copy(Some(new))) => old == new && any_copy,
            (Work::Fill(old), Work::Fill(new)) => old == new || any_packets,
            _ => false,
        };
        now.is_chain
            && next.is_chain
            && now.nodes.len() == next.nodes.len()
            && now.nodes.iter().zip(&next.nodes).all(pairs_up)
    }

    /// Runs `change`, which gives `nodes` nodes of the instance new parameters. Returns `false` if
    /// the graph must be instantiated again instead.
    fn rewrite(&mut self, nodes: usize, change: impl FnOnce(&Instance) -> Result<()>) -> bool {
        // Each rewritten node leaks a few hundred bytes. A large graph has a higher limit, so that
        // few of its updates pay for a new instantiation.
        let most = (64 * self.template.nodes.len()).max(16_384);
        let device = self.device();
        let leaks = device.has(Workaround::UpdateLeaksArguments);
        // A graph with another library's allocations can only be instantiated once.
        let renewable = || !(self.template.nodes.iter()).any(|it| matches!(it.work, Work::Other));
        let Some(instance) = &mut self.instance else {
            return false;
        };
        instance.rewrites += nodes;
        if leaks && instance.rewrites > most && renewable() {
            return false;
        }
        if device.has(Workaround::UpdateSkipsFlush) && instance.flush.is_none() {
            let Ok(flush) = Flush::of(device) else {
                return false;
            };
            instance.flush = Some(flush);
        }
        let changed = change(instance).is_ok();
        if !changed {
            self.replace_instance(None);
        }
        changed
    }

    fn replace_instance(&mut self, new: Option<Instance>) {
        if let Some(old) = mem::replace(&mut self.instance, new) {
            Place::without_waiting(|| old.retire(()));
        }
    }

    /// Refuses unless node `index` is a captured launch of `function`, whose name is `name`.
    pub(in crate::hip) fn check_launch(
        &self,
        index: usize,
        function: hipFunction_t,
        name: &str,
    ) -> Result<()> {
        let nodes = self.nodes();
        let problem = match nodes.get(index).map(|it| (it, it.work, it.kernel_name())) {
            Some((_, Work::Kernel { function: own, .. }, Some(_))) if own == function.addr() => {
                return Ok(());
            }
            Some((_, _, Some(own))) if own == name => "it runs another module's".to_owned(),
            Some((_, _, Some(own))) => format!("it runs `{own}`"),
            Some((_, Work::Kernel { .. }, None)) => "it is another library's kernel".to_owned(),
            Some((node, ..)) => format!("its kind is {:?}", node.kind()),
            None => format!("the graph has {} nodes", nodes.len()),
        };
        Err(Error::invalid_argument(format!(
            "node {index} is no launch of this `{name}`: {problem}; `Graph::update` takes other work"
        )))
    }

    /// # Safety
    /// [`Graph::check_launch`] has passed. `config` suits the function, `arguments` is HIP's array
    /// for it, and `uses` has the memory that they refer to.
    pub(in crate::hip) unsafe fn set_kernel(
        &mut self,
        index: usize,
        (function, config): (hipFunction_t, LaunchConfig),
        arguments: *mut *mut c_void,
        uses: Vec<Use>,
    ) -> Result<()> {
        let [grid, block] = [config.grid(), config.block()].map(|size| {
            let [x, y, z] = size.into();
            dim3 { x, y, z }
        });
        let parameters = hipKernelNodeParams {
            func: function.cast(),
            gridDim: grid,
            blockDim: block,
            sharedMemBytes: config.shared_bytes() as u32,
            kernelParams: arguments,
            extra: ptr::null_mut(),
        };
        let device = self.device();
        let hip = device.enter()?;
        let (node, holdings) = (&mut self.template.nodes[index], &mut self.template.holdings);
        // Update the template too, so that instantiating it again gives the same graph.
        let alone = shared_arguments::lock(device, true);
        // SAFETY: the node is a kernel's, and HIP copies the arguments.
        unsafe { call!(hip.hipGraphKernelNodeSetParams(node.raw.get(), &parameters))? };
        drop(alone);

        let function = function.addr();
        node.work = Work::Kernel { function, config };
        if let Some(launched) = &mut node.launched {
            let claim = |(memory, range, access)| holdings.claim(memory, range, access);
            let old = mem::replace(&mut launched.claims, uses.into_iter().map(claim).collect());
            Place::without_waiting(|| old.into_iter().for_each(|claim| holdings.release(claim)));
        }

        let in_place = self.rewrite(1, |instance| {
            let (raw, key) = (instance.raw.get(), instance.keys[index].get());
            let _alone = shared_arguments::lock(device, true);
            // SAFETY: as above. The key's graph is alive, and its node has the same function.
            unsafe { call!(hip.hipGraphExecKernelNodeSetParams(raw, key, &parameters)) }
        });
        if !in_place {
            // Retire the old instance even if creating a new one fails: it refers to memory that we
            // no longer keep alive.
            self.replace_instance(None);
            self.instance = Some(Instance::new(&self.template)?);
        }
        Ok(())
    }
}
