//! Launches whose blocks all run at once, so that they can wait for each other.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use hip_sys::Hip;

use crate::error::Reason;
use crate::hip::graph::shared_arguments;
use crate::hip::{self, Attribute, Device, Function, LaunchArguments, LaunchConfig, Stream};
use crate::occupancy::Calculator;
use crate::runtime::call::call;
use crate::runtime::topology;
use crate::runtime::workaround::Workaround;
use crate::{Error, Result, ResultExt, Target};

/// `Workaround::CooperativeQueueOutlivesHsa`: takes a reference to the HSA runtime that `_hip` has
/// started, so that HSA is never shut down.
fn keep_hsa_running(_hip: &Hip) {
    static DONE: AtomicBool = AtomicBool::new(false);
    if DONE.swap(true, Ordering::Relaxed) {
        return;
    }
    let hsa = rocm_loader::open(rocm_loader::Library::Hsa).ok();
    if let Some(init) = hsa.and_then(|hsa| hsa.symbol("hsa_init")) {
        // SAFETY: that is its type, and an HSA that is running only counts the call.
        unsafe { std::mem::transmute::<NonNull<c_void>, unsafe extern "C" fn() -> u32>(init)() };
    }
}

/// `Workaround::CooperativeQueueRaces`: HIP creates its cooperative queue at the first such launch.
/// So launches run one at a time until one has succeeded.
fn first_alone(device: Device, launch: impl FnOnce() -> Result<()>) -> Result<()> {
    let mut has_queue = device.has_cooperated().lock();
    if *has_queue {
        drop(has_queue);
        return launch();
    }
    launch().inspect(|()| *has_queue = true)
}

/// The processor that the driver reports. HIP reports another under `HSA_OVERRIDE_GFX_VERSION`, which
/// may have more registers.
fn real_target(device: Device) -> Result<&'static Target> {
    static TARGETS: OnceLock<Vec<Option<Target>>> = OnceLock::new();
    let read = |device: Device| {
        let node = topology::node_at(device.properties().ok()?.pci_address()).ok()?;
        let version = node.get("gfx_target_version")?;
        let (major, minor, stepping) = (version / 10_000, version / 100 % 100, version % 100);
        format!("gfx{major}{minor:x}{stepping:x}").parse().ok()
    };
    let devices = hip::devices()?;
    let targets = TARGETS.get_or_init(|| devices.into_iter().map(read).collect());
    (targets.get(device.ordinal()).and_then(Option::as_ref)).map_or_else(|| device.target(), Ok)
}

/// Cooperative launches, for kernels that call `cooperative_groups::this_grid().sync()`.
impl Function {
    /// Whether the kernel, or a function that it calls, has a barrier for the whole grid.
    /// [`launch`](Self::launch) refuses such a kernel.
    ///
    /// It cannot see what is chosen at run time: a virtual function, a function pointer from memory,
    /// or a grid that is passed to another function as a `thread_group`.
    pub fn needs_cooperative_launch(&self) -> bool {
        self.0.syncs_grid
    }

    /// The most blocks of a [cooperative launch](Self::launch_cooperative) with `block_size` threads
    /// and `shared_bytes` of dynamic shared memory: those that fit the GPU at once. It may be 0.
    ///
    /// This is the [calculator's](Calculator) count, or HIP's if that is lower, as HIP refuses more.
    /// On a processor that the calculator does not know, it is one block for each multiprocessor.
    ///
    /// # Errors
    /// [`Error::NotSupported`] on a GPU that has no cooperative launches, and those of
    /// [`best_block_size`](Self::best_block_size).
    #[doc(alias = "hipErrorCooperativeLaunchTooLarge")]
    pub fn max_cooperative_blocks(&self, block_size: u32, shared_bytes: usize) -> Result<u32> {
        let device = self.device();
        if device.attribute(Attribute::CooperativeLaunch)? == 0 {
            let what = "a cooperative launch";
            let why = format!("{device} or its driver cannot keep a whole grid running");
            return Err(Error::not_supported(what, Reason::Device, why));
        }
        // HIP checks a launch against this grid, even if it suggests a smaller block with it.
        let best = self.best_block_size(shared_bytes, Some(block_size))?;
        if best.block_size() < block_size {
            return Ok(0);
        }
        let properties = device.properties()?;
        let fit = match Calculator::for_kernel(real_target(device)?, self.kernel()).supported()? {
            Some(kernel) => {
                kernel.resident(properties.compute_units(), block_size, shared_bytes)?
            }
            None => properties.multiprocessors(),
        };
        Ok(fit.min(best.min_grid_size()))
    }

    /// As [`launch`](Self::launch), but all blocks run at once, and may wait for each other.
    ///
    /// A GPU runs one cooperative launch at a time, whichever streams they are on, and on all
    /// of its multiprocessors, whatever the stream's [mask](Device::create_stream_on).
    ///
    /// ```no_run
    /// use rocm_safe::hip::{self, Device, LaunchConfig};
    ///
    /// const SOURCE: &str = r#"
    /// extern "C" __global__ void reverse(int* x) {
    ///     int value = x[gridDim.x - 1 - blockIdx.x];
    ///     cooperative_groups::this_grid().sync();
    ///     x[blockIdx.x] = value;
    /// }"#;
    /// let device = Device::new(0)?;
    /// let reverse = device.load_module(hip::compile(SOURCE, device.target()?)?)?.function("reverse")?;
    /// assert!(reverse.needs_cooperative_launch());
    /// assert!(reverse.max_cooperative_blocks(1, 0)? >= 3);
    ///
    /// let stream = device.create_stream()?;
    /// let mut x = stream.upload(&[1, 2, 3])?;
    /// // SAFETY: there is an `int` for each block.
    /// unsafe { reverse.launch_cooperative(&stream, LaunchConfig::new(3, 1), (&mut x,))? };
    /// assert_eq!(stream.download(&x)?, [3, 2, 1]);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Safety
    /// As for [`launch`](Self::launch).
    ///
    /// # Errors
    /// Those of [`launch`](Self::launch), and [`Error::InvalidArgument`] for more than
    /// [`max_cooperative_blocks`](Self::max_cooperative_blocks). [`Error::NotSupported`] on a GPU
    /// that has no cooperative launches, and in a capture.
    #[doc(alias = "hipModuleLaunchCooperativeKernel", alias = "grid_sync")]
    pub unsafe fn launch_cooperative<K>(
        &self,
        stream: &Stream,
        config: LaunchConfig,
        mut arguments: impl LaunchArguments<K>,
    ) -> Result<()> {
        arguments.pack(|packed| {
            self.0.printing.check()?;
            self.0.checks.config(&config)?;
            self.check_stream(stream)?;
            self.check_arguments(&packed)?;
            let (grid, block, shared_bytes) =
                (config.grid(), config.block(), config.shared_bytes());
            // HIP's own count wraps at 2^32 threads.
            let most = self.max_cooperative_blocks(block.volume() as u32, shared_bytes)?;
            if grid.volume() > most.into() {
                return Err(self.0.checks.refuse(format_args!(
                    "grid {grid} is over the {most} blocks of {block} that {} runs at once",
                    self.device()
                )));
            }

            let mut hip = stream.begin()?;
            // `Workaround::CaptureMissesCooperative`.
            if !hip.is_live() {
                return Err(Error::not_supported(
                    "capturing a cooperative launch",
                    Reason::LibraryVersion,
                    "most releases of HIP would run it at once; launch it between two graphs",
                ));
            }
            if self.device().has(Workaround::CooperativeQueueOutlivesHsa) {
                keep_hsa_running(&hip);
            }
            (self.0.checks.buffers(&packed))
                .try_for_each(|(region, access)| hip.uses(region, access))?;
            let launch = || {
                let _apart = shared_arguments::lock(self.device(), false);
                // SAFETY: the device, the configuration and the arguments are checked; the rest is the
                // caller's promise.
                unsafe {
                    call!(hip.hipModuleLaunchCooperativeKernel(
                        self.as_raw(),
                        grid.x(),
                        grid.y(),
                        grid.z(),
                        block.x(),
                        block.y(),
                        block.z(),
                        shared_bytes as u32,
                        hip.raw_stream(),
                        packed.as_params(),
                    ))
                }
            };
            self.0.printing.before_launch();
            first_alone(self.device(), launch)
        })
    }
}
