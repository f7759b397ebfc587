//! Giving a launch in a graph other arguments.

use crate::Result;
use crate::hip::graph::update::Use;
use crate::hip::memory::allocation::Allocation;
use crate::hip::{Function, Graph, LaunchArguments, LaunchConfig};

impl Graph {
    /// Gives a captured launch of `function` another configuration and other arguments.
    ///
    /// `node` is its index in [`nodes`](Self::nodes). All is checked as in [`Function::launch`].
    /// The graph keeps and orders the new buffers, and lets go of those that it no longer uses.
    ///
    /// It does not wait. Replays in flight keep the old arguments, and their buffers.
    ///
    /// ```no_run
    /// # use rocm_safe::hip::{Device, LaunchConfig};
    /// # let device = Device::new(0)?;
    /// # let module = device.load_module_file("data/code_objects/count-zstd.hipfb")?;
    /// # let stream = device.create_stream()?;
    /// // `count` writes three times each thread's index.
    /// let count = module.function("count")?;
    /// let (mut x, mut y) = (stream.alloc::<u32>(2)?, stream.alloc::<u32>(3)?);
    /// // SAFETY: here and below, the buffer has an element for each thread.
    /// let mut graph =
    ///     stream.capture(|stream| unsafe { count.launch(stream, LaunchConfig::new(1, 2), (&mut x,)) })?;
    /// assert_eq!(graph.nodes()[0].kernel_name(), Some("count"));
    ///
    /// graph.set_launch(0, &count, LaunchConfig::new(1, 3), (&mut y,))?;
    /// unsafe { graph.launch(&stream)? };
    /// assert_eq!(stream.download(&y)?, [0, 3, 6]);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`](crate::Error::InvalidArgument) when the node is no launch of
    /// `function`, and for what [`Function::launch`] refuses. The graph is then as it was.
    #[doc(alias = "hipGraphExecKernelNodeSetParams")]
    #[doc(alias = "hipGraphKernelNodeSetParams", alias = "set_arguments")]
    pub fn set_launch<K>(
        &mut self,
        node: usize,
        function: &Function,
        config: LaunchConfig,
        mut arguments: impl LaunchArguments<K>,
    ) -> Result<()> {
        arguments.pack(|packed| {
            self.check_launch(node, function.as_raw(), function.name())?;
            function.check_config(&config)?;
            function.check_arguments(&packed)?;
            // A forked child must fail here, before it takes a lock.
            let _hip = self.device().enter()?;
            let mut uses: Vec<Use> = Vec::new();
            for (region, access) in function.0.checks.buffers::<Allocation>(&packed) {
                region.allocation.open_to(self.device())?;
                uses.push((region.allocation.clone(), region.range(), access));
            }
            // SAFETY: the node, the configuration and the arguments are checked.
            unsafe { self.set_kernel(node, (function.as_raw(), config), packed.as_params(), uses) }
        })
    }
}
