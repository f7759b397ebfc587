//! The libraries, and the names of their files.

use std::fmt;

/// One of AMD's libraries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Library {
    /// The HIP runtime, `libamdhip64`.
    Hip,
    /// HIP's run-time compiler: `libhiprtc`, or `libamdhip64` in a release that has no such file.
    Hiprtc,
    /// The HSA runtime, `libhsa-runtime64`.
    Hsa,
    /// The code object manager, `libamd_comgr`.
    Comgr,
    /// `librocm_smi64`. Never loaded together with [`Library::AmdSmi`].
    RocmSmi,
    /// `libamd_smi`. Never loaded together with [`Library::RocmSmi`].
    AmdSmi,
    /// `librocprofiler-sdk`, or the file that `ROCM_SAFE_ROCPROFILER_SDK` names. It alone is
    /// opened with `RTLD_GLOBAL`, and only by [`open_rocprofiler`](crate::open_rocprofiler).
    Rocprofiler,
    /// ROCTx: the one that a profiler has preloaded or the program has linked, or else `libroctx64`.
    Roctx,
    /// `librocblas`. Opening it opens HIP.
    Rocblas,
    /// `librocrand`. Opening it opens HIP.
    Rocrand,
    /// `librccl`. Opening it opens HIP.
    Rccl,
}

impl Library {
    /// The file's name, up to `.so`.
    pub(crate) fn stem(self) -> &'static str {
        match self {
            Self::Hip => "libamdhip64",
            Self::Hiprtc => "libhiprtc",
            Self::Hsa => "libhsa-runtime64",
            Self::Comgr => "libamd_comgr",
            Self::RocmSmi => "librocm_smi64",
            Self::AmdSmi => "libamd_smi",
            Self::Rocprofiler => "librocprofiler-sdk",
            Self::Roctx => "libroctx64",
            Self::Rocblas => "librocblas",
            Self::Rocrand => "librocrand",
            Self::Rccl => "librccl",
        }
    }
}

impl fmt::Display for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Hip => "HIP",
            Self::Hiprtc => "hiprtc",
            Self::Hsa => "HSA",
            Self::Comgr => "comgr",
            Self::RocmSmi => "rocm_smi",
            Self::AmdSmi => "amd-smi",
            Self::Rocprofiler => "rocprofiler-sdk",
            Self::Roctx => "ROCTx",
            Self::Rocblas => "rocBLAS",
            Self::Rocrand => "rocRAND",
            Self::Rccl => "RCCL",
        })
    }
}
