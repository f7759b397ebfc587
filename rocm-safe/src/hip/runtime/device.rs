//! GPUs, as HIP numbers them.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use hip_sys::{Hip, hipError_t};

use super::output;
use super::properties::Properties;
use super::start::{self, Current};
use super::status::has_code;
use crate::error::Reason;
use crate::runtime::call::call;
use crate::runtime::exit::HIP_DRAIN;
use crate::runtime::workaround::Workaround;
use crate::runtime::{Client, Lock, Permit, Rank};
use crate::{Error, Result, Target, Version};

struct DeviceState {
    hip: &'static Hip,
    version: Version,
    ordinal: i32,
    properties: OnceLock<Properties>,
    /// Whether we have ever had a stream on it, and so must wait for it at exit.
    used: AtomicBool,
    saw_temp_folder: AtomicBool,
    busy_streams: AtomicUsize,
    /// The GPUs whose memory this one has been given access to.
    peers: Lock<Vec<Device>>,
    /// Whether HIP has created its queue for cooperative launches.
    has_cooperated: Lock<bool>,
}

static DEVICES: OnceLock<Vec<DeviceState>> = OnceLock::new();

/// Starts HIP on first use. A failure is not remembered, so the next call tries again.
fn states() -> Result<&'static [DeviceState]> {
    let _permit = Permit::new(Client::Hip)?;
    if let Some(devices) = DEVICES.get() {
        return Ok(devices);
    }
    let (hip, version, count) = start::start()?;
    HIP_DRAIN.get_or_init(|| drain);
    let state = |ordinal| DeviceState {
        hip,
        version,
        ordinal,
        properties: OnceLock::new(),
        used: AtomicBool::new(false),
        saw_temp_folder: AtomicBool::new(false),
        busy_streams: AtomicUsize::new(0),
        peers: Lock::new(Rank::Peers, Vec::new()),
        has_cooperated: Lock::new(Rank::Cooperative, false),
    };
    Ok(DEVICES.get_or_init(|| (0..count).map(state).collect()))
}

/// Every GPU that HIP sees, in the order of their ordinals. Never empty.
///
/// ```no_run
/// for (ordinal, device) in rocm_safe::hip::devices()?.into_iter().enumerate() {
///     println!("{device}: {}", device.properties()?.name());
///     assert_eq!(device.ordinal(), ordinal);
/// }
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # Errors
/// [`Error::LibraryNotFound`], [`Error::NoDriver`], [`Error::PermissionDenied`] or
/// [`Error::NoGpu`], each with its remedy.
#[doc(alias = "hipInit", alias = "hipGetDeviceCount")]
pub fn devices() -> Result<Vec<Device>> {
    Ok(states()?.iter().map(Device).collect())
}

pub(in crate::hip) fn device_count() -> Result<usize> {
    Ok(states()?.len())
}

/// `Workaround::ExitUnderWork`: waits for the GPUs that we have used. Errors are ignored, as a
/// GPU that has failed has no work that could still finish.
fn drain() {
    let devices = DEVICES.get().into_iter().flatten();
    for device in devices.filter(|it| it.used.load(Ordering::Relaxed)) {
        let _ = Device(device).wait_for_all().or_else(|_| {
            // A free waits for the whole GPU too, and is not refused during a capture.
            let (hip, mut memory) = (Device(device).enter()?, std::ptr::null_mut());
            // SAFETY: the pointer is to a local, and the memory is ours.
            unsafe {
                call!(hip.hipMalloc(&mut memory, 1)).and_then(|()| call!(hip.hipFree(memory)))
            }
        });
    }
}

/// A GPU. A plain handle: copy it freely, and use it from any thread.
///
/// Each call makes its GPU current while it runs, and returns its own error: there is no current
/// device or last error to ask for.
///
/// ```no_run
/// use rocm_safe::hip::{Attribute, Device, Limit, WaitMode};
///
/// let device = Device::new(0)?;
/// println!("GPU {} is {}, a {}", device.ordinal(), device.properties()?.name(), device.target()?);
/// assert!(device.memory_info()?.free_bytes() <= device.memory_info()?.total_bytes());
/// assert!(device.attribute(Attribute::ClockRate)? > 0);
///
/// device.set_limit(Limit::StackSize, 2048)?;
/// device.set_wait_mode(WaitMode::Sleep)?;
/// assert_eq!((device.limit(Limit::StackSize)?, device.wait_mode()?), (2048, WaitMode::Sleep));
///
/// let other = Device::new(1)?;
/// if device.can_access_peer(other)? {
///     device.enable_peer_access(other)?;
/// }
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// It also creates streams, pinned host memory and semaphores:
///
/// ```no_run
/// use rocm_safe::hip::{Device, Priority, StreamFlags};
///
/// let device = Device::new(0)?;
/// let stream = device.create_stream()?;
/// let urgent = device.create_stream_with(StreamFlags::default(), Priority::High)?;
/// let x = stream.alloc_zeroed::<u32>(2)?;
/// let into_new = stream.start_copy_to_host(&x, device.alloc_pinned(2)?)?;
/// let into_ours = urgent.start_copy_to_host(&x, device.register(vec![1, 1])?)?;
/// let done = device.create_semaphore(0)?;
/// device.default_stream().write_value(&done, 1)?;
///
/// device.synchronize()?;
/// assert_eq!(done.load()?, 1);
/// assert_eq!(into_new.wait()?[..], into_ours.wait()?[..]);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone, Copy)]
#[doc(alias("hipDevice_t", "CudaContext", "hipGetDevice"))]
#[doc(alias("hipCtxGetCurrent", "hipGetLastError", "hipPeekAtLastError"))]
pub struct Device(&'static DeviceState);

/// How much memory a GPU has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryInfo {
    free: usize,
    total: usize,
}

impl MemoryInfo {
    /// Bytes that are not allocated.
    pub fn free_bytes(&self) -> usize {
        self.free
    }

    /// Bytes in all.
    pub fn total_bytes(&self) -> usize {
        self.total
    }
}

impl Device {
    /// The GPU with this ordinal, counted after any visibility mask.
    ///
    /// # Errors
    /// Those of [`devices`], and [`Error::InvalidArgument`] for an ordinal past the last.
    #[doc(alias = "hipDeviceGet", alias = "hipSetDevice")]
    pub fn new(ordinal: usize) -> Result<Self> {
        let all = states()?;
        all.get(ordinal).map(Self).ok_or_else(|| {
            let last = all.len() - 1;
            Error::invalid_argument(format!("there is no GPU {ordinal}: HIP sees 0 to {last}"))
        })
    }

    pub(in crate::hip) fn has_cooperated(self) -> &'static Lock<bool> {
        &self.0.has_cooperated
    }

    /// HIP's number for this GPU.
    pub fn ordinal(self) -> usize {
        self.0.ordinal.unsigned_abs() as usize
    }

    /// The name, target and limits. They are read once.
    ///
    /// # Errors
    /// [`Error::Call`] when HIP cannot describe this GPU. Other GPUs are not affected.
    #[doc(alias("hipGetDeviceProperties", "hipGetDevicePropertiesR0600"))]
    pub fn properties(self) -> Result<&'static Properties> {
        if let Some(properties) = self.0.properties.get() {
            return Ok(properties);
        }
        let properties =
            Properties::read(&*self.enter_to_describe()?, self.0.version, self.0.ordinal)?;
        Ok(self.0.properties.get_or_init(|| properties))
    }

    /// What to compile for. Short for `properties()?.target()`.
    ///
    /// # Errors
    /// Those of [`Device::properties`].
    pub fn target(self) -> Result<&'static Target> {
        Ok(self.properties()?.target())
    }

    /// Free and total memory, now.
    ///
    /// # Errors
    /// Only [those of any call](crate::hip#errors).
    #[doc(alias = "hipMemGetInfo")]
    pub fn memory_info(self) -> Result<MemoryInfo> {
        let hip = self.enter()?;
        let (mut free, mut total) = (0, 0);
        // SAFETY: the pointers are to locals.
        unsafe { call!(hip.hipMemGetInfo(&mut free, &mut total))? };
        Ok(MemoryInfo { free, total })
    }

    /// Whether the loaded HIP has the bug that `fault` works around.
    #[inline]
    pub(in crate::hip) fn has(self, fault: Workaround) -> bool {
        fault.applies(self.0.version)
    }

    /// How many of our streams on it may have work.
    #[inline(always)]
    pub(in crate::hip) fn busy_streams(self) -> &'static AtomicUsize {
        &self.0.busy_streams
    }

    /// Makes an exit wait for this GPU's work.
    pub(in crate::hip) fn expect_work(self) {
        self.0.used.store(true, Ordering::Relaxed);
    }

    /// Calls `hipDeviceSynchronize`. The caller makes sure that no stream is being captured.
    pub(in crate::hip) fn wait_for_all(self) -> Result<()> {
        let hip = self.enter()?;
        // SAFETY: it takes nothing.
        let result = unsafe { call!(hip.hipDeviceSynchronize()) };
        output::after_wait();
        result
    }

    /// Whether kernels on this GPU could be given access to the memory of `peer`.
    ///
    /// # Errors
    /// Only [those of any call](crate::hip#errors).
    #[doc(alias = "hipDeviceCanAccessPeer")]
    pub fn can_access_peer(self, peer: Self) -> Result<bool> {
        let hip = self.enter()?;
        let mut can = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(hip.hipDeviceCanAccessPeer(&mut can, self.raw(), peer.raw()))? };
        Ok(can != 0)
    }

    /// Lets kernels on this GPU take buffers of `peer`. Copies between GPUs do not need it.
    ///
    /// Access is one-way, and cannot be disabled again, as a running kernel may rely on it. It
    /// does not cover the buffers of another process. A second call does nothing.
    ///
    /// # Errors
    /// [`Error::NotSupported`] when the two are not linked, [`Error::InvalidArgument`] when they
    /// are the same GPU.
    #[doc(alias = "hipDeviceEnablePeerAccess")]
    pub fn enable_peer_access(self, peer: Self) -> Result<()> {
        if self == peer {
            let message = format!("{self} cannot be its own peer");
            return Err(Error::invalid_argument(message));
        }
        if !self.can_access_peer(peer)? {
            let what = format!("access from {self} to the memory of {peer}");
            let why = "they have no peer link; copy between them instead";
            return Err(Error::not_supported(what, Reason::Device, why));
        }
        let hip = self.enter()?;
        let mut peers = self.0.peers.lock();
        if !peers.contains(&peer) {
            // SAFETY: HIP checks the ordinal, and the flags must be 0.
            match unsafe { call!(hip.hipDeviceEnablePeerAccess(peer.raw(), 0)) } {
                Err(error) if has_code(&error, hipError_t::hipErrorPeerAccessAlreadyEnabled) => {}
                other => other?,
            }
            peers.push(peer);
        }
        Ok(())
    }

    pub(in crate::hip) fn has_peer(self, peer: Self) -> bool {
        self.0.peers.lock().contains(&peer)
    }

    pub(in crate::hip) fn raw(self) -> i32 {
        self.0.ordinal
    }

    /// Runs a HIP call that works whichever device is current, without making this one current.
    #[inline]
    pub(in crate::hip) fn call_anywhere(self, call: impl FnOnce(&Hip) -> Result<()>) -> Result<()> {
        let _permit = Permit::new(Client::Hip)?;
        let result = call(self.0.hip);
        crate::runtime::note_hip_call();
        result
    }

    /// See [`Current::assume`].
    #[inline(always)]
    pub(in crate::hip) fn assume(self) -> Result<Current> {
        Current::assume(self.0.hip, self.0.ordinal)
    }

    /// Makes this GPU current until the result, which gives access to HIP, is dropped.
    #[inline]
    pub(in crate::hip) fn enter(self) -> Result<Current> {
        // Many calls create the GPU's first hardware queue as a side effect. HIP then compiles its
        // built-in kernels, which needs the temporary folder.
        if !self.0.saw_temp_folder.load(Ordering::Relaxed) {
            super::temp_folder::check()?;
            self.0.saw_temp_folder.store(true, Ordering::Relaxed);
        }
        self.enter_to_describe()
    }

    /// As [`Device::enter`], without the check of the temporary folder. Use it only for a call that
    /// never creates a hardware queue.
    #[inline]
    pub(in crate::hip) fn enter_to_describe(self) -> Result<Current> {
        Current::new(self.0.hip, self.0.ordinal)
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl Eq for Device {}

impl Hash for Device {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.ordinal.hash(state);
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Device").field(&self.0.ordinal).finish()
    }
}

/// Writes `GPU 0`.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("GPU {}", self.0.ordinal))
    }
}
