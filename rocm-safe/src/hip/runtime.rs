//! Starting HIP, and making one of its devices current.

use std::cell::Cell;
use std::fmt;
use std::ops::Deref;
use std::sync::{Mutex, Once, OnceLock, PoisonError};

use hip_sys::Hip;

use super::device::DeviceState;
use super::gate::{self, Pass};
use crate::error::{Library, Status};
use crate::{Result, Version, startup};

/// The version of the HIP runtime. Needs the library, but no driver and no GPU.
///
/// # Errors
/// [`Error::LibraryNotFound`](crate::Error::LibraryNotFound) when there is no HIP.
#[doc(alias = "hipRuntimeGetVersion")]
pub fn version() -> Result<Version> {
    let _pass = Pass::new()?;
    Ok(load()?.1)
}

/// Opens HIP. The caller holds a [`Pass`].
fn load() -> Result<(&'static Hip, Version)> {
    static REGISTERED: Once = Once::new();
    static OPENING: Mutex<()> = Mutex::new(());
    let _alone = OPENING.lock().unwrap_or_else(PoisonError::into_inner);
    let opened_here = rocm_loader::opened(rocm_loader::Library::Hip).is_none();
    let hip = hip_sys::load().map_err(startup::load_error)?;
    startup::mark_started();
    let mut number = 0;
    // SAFETY: the pointer is to a local.
    unsafe { call!(hip.hipRuntimeGetVersion(&mut number))? };
    gate::note_call();
    let number = number.unsigned_abs();
    let version = Version::new(
        number / 10_000_000,
        number / 100_000 % 100,
        number % 100_000,
    );
    REGISTERED.call_once(|| {
        if version.major() == 6 {
            gate::expect_double_free_at_exit(opened_here);
        }
        gate::close_first_at_exit();
    });
    Ok((hip, version))
}

/// Starts HIP, once, and gives its GPUs. A failure is not remembered.
pub(super) fn start() -> Result<&'static [DeviceState]> {
    static DEVICES: OnceLock<Vec<DeviceState>> = OnceLock::new();
    static STARTING: Mutex<()> = Mutex::new(());
    let _pass = Pass::new()?;
    if let Some(devices) = DEVICES.get() {
        return Ok(devices);
    }
    let _alone = STARTING.lock().unwrap_or_else(PoisonError::into_inner);
    let (hip, _) = load()?;
    let mut count = 0;
    // SAFETY: the flags must be 0, and the pointer is to a local.
    unsafe { call!(hip.hipInit(0)).and_then(|()| call!(hip.hipGetDeviceCount(&mut count))) }
        .map_err(|error| error.status().map_or(error, startup::diagnose))?;
    if count <= 0 {
        let status = Status::new(Library::Hip, "hipGetDeviceCount", 0);
        return Err(startup::diagnose(status));
    }
    Ok(DEVICES.get_or_init(|| {
        gate::close_first_at_exit();
        (0..count).map(|n| DeviceState::new(hip, n)).collect()
    }))
}

/// HIP, with one device current on this thread until this is dropped.
pub(super) struct Current {
    hip: &'static Hip,
    previous: Option<i32>,
    _pass: Pass,
}

// This thread's current device as we last knew it. Other code may have changed it since.
thread_local!(static LAST_SEEN: Cell<i32> = const { Cell::new(-1) });

impl Current {
    /// Saves asking where the device was current last time. Only for a call that works, or fails
    /// cleanly, if it no longer is.
    #[inline(always)]
    pub(super) fn assume(hip: &'static Hip, ordinal: i32) -> Result<Self> {
        if LAST_SEEN.get() != ordinal {
            return Self::new(hip, ordinal);
        }
        Ok(Self {
            hip,
            previous: None,
            _pass: Pass::new()?,
        })
    }

    /// Other code may change the current device at any time, so it is asked for at every call.
    #[inline]
    pub(super) fn new(hip: &'static Hip, ordinal: i32) -> Result<Self> {
        let pass = Pass::new()?;
        let mut found = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(hip.hipGetDevice(&mut found))? };
        gate::note_call();
        LAST_SEEN.set(found);
        if found != ordinal {
            switch(hip, ordinal)?;
        }
        Ok(Self {
            hip,
            previous: (found != ordinal).then_some(found),
            _pass: pass,
        })
    }
}

impl Deref for Current {
    type Target = Hip;

    #[inline]
    fn deref(&self) -> &Hip {
        self.hip
    }
}

impl Drop for Current {
    #[inline]
    fn drop(&mut self) {
        if let Some(previous) = self.previous {
            let _ = switch(self.hip, previous);
        }
    }
}

#[cold]
fn switch(hip: &Hip, ordinal: i32) -> Result<()> {
    LAST_SEEN.set(ordinal);
    // SAFETY: HIP checks the ordinal.
    unsafe { call!(hip.hipSetDevice(ordinal)) }
}

/// A pointer that only HIP follows.
pub(super) struct Handle<T>(*mut T);

// SAFETY: HIP's objects belong to no thread. Where HIP does not lock one, its owner here does.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Handle<T> {}

impl<T> Handle<T> {
    pub(super) fn new(raw: *mut T) -> Self {
        Self(raw)
    }

    #[inline]
    pub(super) fn get(self) -> *mut T {
        self.0
    }
}

impl<T> Clone for Handle<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Handle<T> {}

impl<T> fmt::Debug for Handle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
