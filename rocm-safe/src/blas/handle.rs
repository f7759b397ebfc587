//! rocBLAS's handle, and the steps that every call on it shares.

use std::ffi::{c_char, c_void};
use std::sync::{Arc, OnceLock};
use std::{fmt, ptr};

use rocblas_sys::{Rocblas, rocblas_handle, rocblas_pointer_mode};
use rocm_loader::Library;

use super::kernels;
use super::layout::Checked;
use super::norm::Norm;
use crate::error::Reason;
use crate::hip::foreign::{self, Inside, Object, Work};
use crate::hip::{Device, DeviceBuffer, Stream};
use crate::runtime::call::call;
use crate::runtime::startup;
use crate::runtime::workaround::Workaround;
use crate::runtime::{Lock, Place, Rank};
use crate::types::text;
use crate::{Error, Result, Version};

/// rocBLAS on one GPU.
///
/// ```no_run
/// # let device = rocm_safe::hip::Device::new(0)?;
/// # let stream = device.create_stream()?;
/// let blas = rocm_safe::blas::Blas::new(device)?;
/// let (mut x, y) = (stream.upload(&[1.0f32, 1.5])?, stream.upload(&[1.0, 1.0])?);
/// blas.scal(&stream, 2.0, &mut x)?;
/// blas.axpy(&stream, 1.0, &y, &mut x)?;
///
/// let mut results = stream.alloc::<f32>(2)?;
/// blas.dot(&stream, &x, &y, results.slice_mut(..1)?)?;
/// blas.nrm2(&stream, &x, results.slice_mut(1..)?)?;
/// assert_eq!(stream.download(&results)?, [7.0, 5.0]);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// Any thread may use it, on any stream of that GPU. Its calls share a workspace, so the GPU runs
/// them one after another. To overlap work on several streams, make a `Blas` for each. A graph that
/// has captured a call keeps the workspace alive, and its launches are ordered with other uses of it.
///
/// It keeps the stream of its last call alive. Dropping it waits for all work on its GPU.
#[doc(alias("CudaBlas", "rocblas_handle", "rocblas_destroy_handle"))]
#[doc(alias("rocblas_set_stream", "rocblas_set_pointer_mode"))]
#[doc(alias = "rocblas_status_to_string")]
pub struct Blas {
    pub(super) library: &'static Rocblas,
    version: Version,
    object: Arc<Object>,
    state: Lock<State>,
    /// The address of the workspace, which a call may use while it is in [`Blas::work`].
    pub(super) workspace: usize,
    norm: OnceLock<Arc<Norm>>,
}

struct State {
    /// We allocate the workspace, because rocBLAS frees its own whenever it needs a larger one,
    /// even if a graph still uses it.
    workspace: DeviceBuffer<u8>,
    /// The handle's stream. It must stay alive, as `rocblas_set_stream` queries the previous one.
    stream: Option<Stream>,
    scalars: Scalars,
}

/// Where a call's scalars are.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scalars {
    OnHost,
    OnDevice,
}

/// Enough for a reduction over the longest vector, which fails if the workspace is too small.
const LEAST_WORKSPACE: usize = 33 << 20;

impl Blas {
    /// Starts rocBLAS on `device`. It waits for that GPU's work, and takes 33 MiB of its memory or
    /// more. The first product in a process may take seconds, as rocBLAS then reads its kernels.
    ///
    /// # Errors
    /// [`Error::LibraryNotFound`] when the installation lacks rocBLAS. [`Error::NotSupported`] when
    /// that has no kernels for the GPU, where rocBLAS itself would abort the process; and in
    /// older releases, [for some sets of unlike GPUs](super#older-releases).
    #[doc(alias("rocblas_create_handle", "rocblas_set_workspace"))]
    #[doc(alias("rocblas_get_device_memory_size", "rocblas_get_version_string"))]
    pub fn new(device: Device) -> Result<Self> {
        let library = foreign::load(Library::Rocblas, device, rocblas_sys::load)?;
        let inside = Inside::new(device)?;
        let version = version(library)?;
        kernels::check(library.library().path(), version, device)?;
        kernels::claim(device, version)?;
        let (mut raw, mut bytes) = (ptr::null_mut(), 0);
        // SAFETY: the pointers are to locals, and the new handle is ours to destroy.
        let object = unsafe {
            inside.allocating(|| call!(library.rocblas_create_handle(&mut raw)))?;
            let object = Object::new(device, raw.cast(), destroy);
            call!(library.rocblas_get_device_memory_size(raw, &mut bytes))?;
            object
        };
        let workspace = device.default_stream().alloc(bytes.max(LEAST_WORKSPACE))?;
        let (start, bytes) = (foreign::address(workspace.view()), workspace.len());
        // SAFETY: the handle is alive, and each call on it declares the workspace as written.
        unsafe { call!(library.rocblas_set_workspace(raw, start, bytes))? };
        let state = State {
            workspace,
            stream: None,
            scalars: Scalars::OnHost,
        };
        Ok(Self {
            library,
            version,
            object: Arc::new(object),
            state: Lock::new(Rank::Blas, state),
            workspace: start.addr(),
            norm: OnceLock::new(),
        })
    }

    /// The GPU that it works on.
    pub fn device(&self) -> Device {
        self.object.device()
    }

    /// The kernels of `nrm2`, which its first call compiles.
    pub(super) fn norm(&self) -> Result<&Arc<Norm>> {
        if let Some(norm) = self.norm.get() {
            return Ok(norm);
        }
        let compiled = Arc::new(Norm::compile(self.device())?);
        Ok(self.norm.get_or_init(|| compiled))
    }

    /// Locks the handle, sets its stream and its pointer mode, and runs `enqueue`, which makes a call
    /// on `operands`.
    pub(super) fn work(
        &self,
        stream: &Stream,
        scalars: Scalars,
        operands: &[Checked],
        enqueue: impl FnOnce(&mut Work<'_>, rocblas_handle) -> Result<()>,
    ) -> Result<()> {
        let is_wide = |it: &Checked| !it.is_empty() && it.last() > i32::MAX.into();
        let version = self.version;
        if Workaround::IndexOverflows.applies(version) && operands.iter().any(is_wide) {
            let what = "a matrix or a vector that spans more than 2147483648 elements";
            let why = format!(
                "rocBLAS {version} would go outside it. Split it, or install ROCm 6.0 or later"
            );
            return Err(Error::not_supported(what, Reason::LibraryVersion, why));
        }
        let mut previous = None;
        let locked = || {
            let (library, raw) = (self.library, self.object.raw());
            let mut work = Work::begin(stream, "rocBLAS's handle", self.device())?;
            let mut state = self.state.lock();
            if state.stream.as_ref() != Some(stream) {
                // SAFETY: the handle and both streams are alive, and the lock keeps other calls away.
                unsafe { call!(library.rocblas_set_stream(raw, work.raw_stream()))? };
                previous = state.stream.replace(stream.clone());
            }
            if state.scalars != scalars {
                let mode = match scalars {
                    Scalars::OnHost => rocblas_pointer_mode::rocblas_pointer_mode_host,
                    Scalars::OnDevice => rocblas_pointer_mode::rocblas_pointer_mode_device,
                };
                // SAFETY: as above.
                unsafe { call!(library.rocblas_set_pointer_mode(raw, mode))? };
                state.scalars = scalars;
            }
            work.writes(&mut state.workspace.view_mut())?;
            work.keep(self.object.clone());
            enqueue(&mut work, raw)
        };
        let result = locked();
        // The handle's previous stream is dropped only now, outside the locks. It may be the last
        // clone, whose drop would wait.
        Place::without_waiting(|| drop(previous));
        result
    }
}

/// rocBLAS's own version, which differs from ROCm's. The caller holds an [`Inside`].
fn version(library: &Rocblas) -> Result<Version> {
    let mut bytes: [c_char; 256] = [0; 256];
    // SAFETY: the pointer is to a local with that much room.
    unsafe { call!(library.rocblas_get_version_string(bytes.as_mut_ptr(), bytes.len() - 1))? };
    let text = text::from_field(&bytes);
    let mut parts = text.split('.');
    let [major, minor, patch] =
        [(); 3].map(|()| parts.next().and_then(|it| it.parse().ok()).unwrap_or(0));
    Ok(Version::new(major, minor, patch))
}

/// # Safety
/// `raw` is a handle that nothing uses any more.
unsafe fn destroy(raw: *mut c_void) -> Result<()> {
    let library = rocblas_sys::load().map_err(startup::load_error)?;
    // SAFETY: the caller's promise.
    unsafe { call!(library.rocblas_destroy_handle(raw.cast())) }
}

impl fmt::Debug for Blas {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Blas").field(&self.device()).finish()
    }
}
