//! Starting HIP, and making one of its devices current.

use std::cell::Cell;
use std::fmt;
use std::ops::Deref;

use hip_sys::Hip;

use crate::error::{Library, Status};
use crate::runtime::call::call;
use crate::runtime::exit::{HIP_TEARDOWN, Teardown};
use crate::runtime::startup;
use crate::runtime::workaround::Workaround;
use crate::runtime::{Client, Lock, Permit, Rank};
use crate::{Result, Version};

/// The version of the HIP runtime. Needs the library, but no driver and no GPU.
///
/// ```no_run
/// assert!(rocm_safe::hip::version()? >= rocm_safe::Version::new(5, 7, 0));
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # Errors
/// [`Error::LibraryNotFound`](crate::Error::LibraryNotFound) when there is no HIP.
#[doc(alias = "hipRuntimeGetVersion")]
pub fn version() -> Result<Version> {
    let _permit = Permit::new(Client::Hip)?;
    Ok(load()?.1)
}

/// Opens HIP. The caller holds a [`Permit`].
fn load() -> Result<(&'static Hip, Version)> {
    static OPENING: Lock<()> = Lock::new(Rank::OpenHip, ());
    let _alone = OPENING.lock();
    let opened_here = rocm_loader::opened(rocm_loader::Library::Hip).is_none();
    let hip = hip_sys::load().map_err(startup::load_error)?;
    crate::runtime::mark_started();
    let mut number = 0;
    // SAFETY: the pointer is to a local.
    unsafe { call!(hip.hipRuntimeGetVersion(&mut number))? };
    crate::runtime::note_hip_call();
    let number = number.unsigned_abs();
    let version = Version::new(
        number / 10_000_000,
        number / 100_000 % 100,
        number % 100_000,
    );
    HIP_TEARDOWN.get_or_init(|| Teardown {
        frees_twice: Workaround::ExitFreesTwice.applies(version),
        opener: opened_here.then(|| std::thread::current().id()),
    });
    Ok((hip, version))
}

/// Starts HIP, and returns it with its version and its number of GPUs. The caller holds a [`Permit`].
pub(super) fn start() -> Result<(&'static Hip, Version, i32)> {
    static STARTING: Lock<()> = Lock::new(Rank::Start, ());
    let _alone = STARTING.lock();
    let (hip, version) = load()?;
    let mut count = 0;
    // SAFETY: the flags must be 0, and the pointer is to a local.
    unsafe { call!(hip.hipInit(0)).and_then(|()| call!(hip.hipGetDeviceCount(&mut count))) }
        .map_err(|error| error.status().map_or(error, startup::diagnose))?;
    if count <= 0 {
        let status = Status::new(Library::Hip, "hipGetDeviceCount", 0);
        return Err(startup::diagnose(status));
    }
    Ok((hip, version, count))
}

/// Gives access to HIP's functions, with one device current on this thread. Dropping it makes the
/// previous device current again.
pub(in crate::hip) struct Current {
    hip: &'static Hip,
    previous: Option<i32>,
    _permit: Permit,
}

// This thread's current device when we last asked. Other code may have changed it since.
thread_local!(static LAST_SEEN: Cell<i32> = const { Cell::new(-1) });

impl Current {
    /// Other code may change the current device at any time, so HIP is asked at every call.
    #[inline(always)]
    pub(super) fn new(hip: &'static Hip, ordinal: i32) -> Result<Self> {
        let _permit = Permit::new(Client::Hip)?;
        let mut found = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(hip.hipGetDevice(&mut found))? };
        crate::runtime::note_hip_call();
        LAST_SEEN.set(found);
        if found != ordinal {
            switch(hip, ordinal)?;
        }
        Ok(Self {
            hip,
            previous: (found != ordinal).then_some(found),
            _permit,
        })
    }

    /// As [`Current::new`], but skips `hipGetDevice` if this device was current when we last asked.
    /// Use it only for a call that works, or fails cleanly, when another device is current.
    #[inline(always)]
    pub(super) fn assume(hip: &'static Hip, ordinal: i32) -> Result<Self> {
        if LAST_SEEN.get() != ordinal {
            return Self::new(hip, ordinal);
        }
        Ok(Self {
            hip,
            previous: None,
            _permit: Permit::new(Client::Hip)?,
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
            crate::runtime::drops::report(switch(self.hip, previous));
        }
    }
}

#[cold]
fn switch(hip: &Hip, ordinal: i32) -> Result<()> {
    LAST_SEEN.set(ordinal);
    // SAFETY: HIP checks the ordinal.
    unsafe { call!(hip.hipSetDevice(ordinal)) }
}

/// A raw pointer that is `Send` and `Sync`: one of HIP's handles, or the address of an allocation.
pub(in crate::hip) struct Handle<T>(*mut T);

// SAFETY: HIP's objects belong to no thread. Where HIP does not lock one, its owner here does.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as for `Send`.
unsafe impl<T> Sync for Handle<T> {}

impl<T> Handle<T> {
    pub(in crate::hip) fn new(raw: *mut T) -> Self {
        Self(raw)
    }

    #[inline]
    pub(in crate::hip) fn get(self) -> *mut T {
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
