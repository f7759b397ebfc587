//! One piece of a graph's work.

use std::{fmt, mem};

use hip_sys::{Hip, hipGraphNode, hipGraphNode_t, hipGraphNodeType};
use hip_sys::{hipKernelNodeParams, hipMemsetParams};

use crate::Result;
use crate::hip::runtime::dimensions::{Dim3, LaunchConfig};
use crate::hip::runtime::start::Handle;
use crate::hip::stream::capture::Launched;
use crate::runtime::call::call;

/// One piece of a graph's work, as [`Graph::nodes`](crate::hip::Graph::nodes) lists it.
#[doc(alias = "hipGraphNode_t")]
pub struct GraphNode {
    pub(super) raw: Handle<hipGraphNode>,
    pub(super) work: Work,
    /// For a launch of one of our functions.
    pub(super) launched: Option<Launched>,
}

/// What a [`GraphNode`] does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "hipGraphNodeType")]
pub enum GraphNodeKind {
    /// A kernel's launch.
    Kernel,
    /// A copy.
    Copy,
    /// A fill.
    Fill,
    /// Something else that another library has captured.
    Other,
}

/// The properties that decide whether `hipGraphExecUpdate` can give one node another's parameters.
#[derive(Clone, Copy)]
pub(super) enum Work {
    Kernel {
        function: usize,
        config: LaunchConfig,
    },
    /// Whether it is 2D. That is unknown for another library's copy.
    Copy(Option<bool>),
    /// The alignment, element size, width and height, which decide how many kernels HIP runs.
    Fill([usize; 4]),
    Other,
}

impl GraphNode {
    /// # Safety
    /// The node is alive.
    pub(super) unsafe fn read(hip: &Hip, raw: hipGraphNode_t, is_2d: Option<bool>) -> Result<Self> {
        let mut kind = hipGraphNodeType::hipGraphNodeTypeEmpty;
        // SAFETY: the pointers are to locals, for which zeros are a value, and each call is given
        // only the kind of node that it is for.
        let work = unsafe {
            call!(hip.hipGraphNodeGetType(raw, &mut kind))?;
            match kind {
                hipGraphNodeType::hipGraphNodeTypeKernel => {
                    let mut found: hipKernelNodeParams = mem::zeroed();
                    call!(hip.hipGraphKernelNodeGetParams(raw, &mut found))?;
                    let [grid, block] =
                        [found.gridDim, found.blockDim].map(|it| Dim3::new(it.x, it.y, it.z));
                    let shared_bytes = found.sharedMemBytes as usize;
                    Work::Kernel {
                        function: found.func.addr(),
                        config: LaunchConfig::new(grid, block).with_shared_bytes(shared_bytes),
                    }
                }
                hipGraphNodeType::hipGraphNodeTypeMemset => {
                    let mut found: hipMemsetParams = mem::zeroed();
                    call!(hip.hipGraphMemsetNodeGetParams(raw, &mut found))?;
                    let unit = found.elementSize as usize;
                    Work::Fill([found.dst.addr() % 16, unit, found.width, found.height])
                }
                hipGraphNodeType::hipGraphNodeTypeMemcpy => Work::Copy(is_2d),
                _ => Work::Other,
            }
        };
        Ok(Self {
            raw: Handle::new(raw),
            work,
            launched: None,
        })
    }

    /// What it does.
    #[doc(alias = "hipGraphNodeGetType", alias = "hipGraphMemsetNodeGetParams")]
    pub fn kind(&self) -> GraphNodeKind {
        match self.work {
            Work::Kernel { .. } => GraphNodeKind::Kernel,
            Work::Copy(_) => GraphNodeKind::Copy,
            Work::Fill(_) => GraphNodeKind::Fill,
            Work::Other => GraphNodeKind::Other,
        }
    }

    /// The name of the [`Function`](crate::hip::Function) that it launches. Another library's
    /// kernel has none.
    pub fn kernel_name(&self) -> Option<&str> {
        Some(&self.launched.as_ref()?.name)
    }

    /// The grid, block and shared memory of a kernel.
    #[doc(alias = "hipGraphKernelNodeGetParams")]
    pub fn config(&self) -> Option<LaunchConfig> {
        match self.work {
            Work::Kernel { config, .. } => Some(config),
            _ => None,
        }
    }
}

impl fmt::Debug for GraphNode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("GraphNode")
            .field("kind", &self.kind())
            .field("kernel_name", &self.kernel_name())
            .field("config", &self.config())
            .finish()
    }
}
