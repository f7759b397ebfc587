//! What each raw crate binds.

use super::notes::{self, Note};

pub struct Crate {
    /// Its directory in the checkout.
    pub directory: &'static str,
    /// The ROCm installation whose headers it is made from, as `cargo sim --rocm` names it.
    pub tree: &'static str,
    /// The directory of those headers under `usr/include`, and our wrapper in `xtask/headers`.
    pub headers: &'static str,
    /// The header that states the version, and the start of its macros' names.
    pub version: (&'static str, &'static str),
    /// The types that it takes from `hip_sys`, so that a stream is the same type in both.
    pub from_hip: &'static [&'static str],
    pub tables: &'static [Table],
    pub notes: &'static [Note],
}

/// One struct of function pointers, for one library.
pub struct Table {
    /// The name of the struct, and of the `rocm_loader::Library`.
    pub name: &'static str,
    pub title: &'static str,
    /// Patterns for the functions that it has, and for those that it leaves to another table.
    pub functions: &'static str,
    pub except: Option<&'static str>,
    /// The library's file: the first of these that an installation has.
    pub files: &'static [&'static str],
    /// Each ROCm release whose exports are documented, and the installation that has it.
    pub releases: &'static [(&'static str, &'static str)],
    /// The name that `cargo sim --with` takes, for a library that is downloaded separately.
    pub extra: Option<&'static str>,
}

const HIP_RELEASES: &[(&str, &str)] = &[
    ("5.7", "trixie"),
    ("6.3", "conda-6.3"),
    ("6.4", "forky"),
    ("7.2", "experimental"),
];

pub const CRATES: [Crate; 7] = [
    Crate {
        directory: "hip-sys",
        tree: "experimental",
        headers: "hip",
        version: ("hip_version.h", "HIP_VERSION_"),
        from_hip: &[],
        tables: &[
            Table {
                name: "Hip",
                title: "HIP",
                functions: "(__)?hip.*",
                except: Some("hiprtc.*"),
                files: &["libamdhip64.so"],
                releases: HIP_RELEASES,
                extra: None,
            },
            Table {
                name: "Hiprtc",
                title: "hiprtc",
                functions: "hiprtc.*",
                except: None,
                files: &["libhiprtc.so", "libamdhip64.so"],
                releases: HIP_RELEASES,
                extra: None,
            },
        ],
        notes: notes::HIP,
    },
    Crate {
        directory: "hsa-sys",
        tree: "experimental",
        headers: "hsa",
        version: ("hsa_ext_amd.h", "HSA_AMD_INTERFACE_VERSION_"),
        from_hip: &[],
        tables: &[Table {
            name: "Hsa",
            title: "HSA",
            functions: "hsa_.*",
            except: None,
            files: &["libhsa-runtime64.so"],
            releases: &[
                ("6.1", "trixie"),
                ("6.3", "conda-6.3"),
                ("6.4", "forky"),
                ("7.2", "experimental"),
            ],
            extra: None,
        }],
        notes: notes::HSA,
    },
    Crate {
        directory: "rocm-smi-sys",
        tree: "experimental",
        headers: "rocm_smi",
        version: ("rocm_smi64Config.h", "rocm_smi_VERSION_"),
        from_hip: &[],
        tables: &[Table {
            name: "RocmSmi",
            title: "rocm_smi",
            functions: "rsmi_.*",
            except: None,
            files: &["librocm_smi64.so"],
            releases: &[
                ("5.7", "conda-smi-5.7"),
                ("6.1", "trixie"),
                ("6.4", "forky"),
                ("7.0", "conda-6.3"),
                ("7.2", "experimental"),
            ],
            extra: None,
        }],
        notes: notes::ROCM_SMI,
    },
    Crate {
        directory: "amd-smi-sys",
        tree: "forky",
        headers: "amd_smi",
        version: ("amdsmi.h", "AMDSMI_LIB_VERSION_"),
        from_hip: &[],
        tables: &[Table {
            name: "AmdSmi",
            title: "amd-smi",
            functions: "amdsmi_.*",
            except: None,
            files: &["libamd_smi.so"],
            releases: &[("10.1", "amd-smi")],
            extra: None,
        }],
        notes: &[],
    },
    Crate {
        directory: "rocblas-sys",
        tree: "library-headers",
        headers: "rocblas",
        version: ("internal/rocblas-version.h", "ROCBLAS_VERSION_"),
        from_hip: &["hipEvent_t", "hipStream_t"],
        tables: &[Table {
            name: "Rocblas",
            title: "rocBLAS",
            functions: "rocblas_.*",
            // A table cannot hold a variadic function, or one that never returns.
            except: Some("rocblas_(abort|device_malloc_alloc|set_optimal_device_memory_size_impl)"),
            files: &["librocblas.so"],
            releases: &[("5.5", "trixie"), ("7.2", "experimental")],
            extra: Some("rocblas"),
        }],
        notes: notes::ROCBLAS,
    },
    Crate {
        directory: "rocrand-sys",
        tree: "library-headers",
        headers: "rocrand",
        version: ("rocrand_version.h", "ROCRAND_VERSION"),
        from_hip: &["hipStream_t"],
        tables: &[Table {
            name: "Rocrand",
            title: "rocRAND",
            functions: "rocrand_.*",
            except: None,
            files: &["librocrand.so"],
            releases: &[("5.7", "trixie"), ("7.2", "experimental")],
            extra: Some("rocrand"),
        }],
        notes: notes::ROCRAND,
    },
    Crate {
        directory: "rccl-sys",
        tree: "library-headers",
        headers: "rccl",
        version: ("rccl.h", "NCCL_"),
        from_hip: &["hipStream_t"],
        tables: &[Table {
            name: "Rccl",
            title: "RCCL",
            functions: "(nccl|msccl).*",
            except: None,
            files: &["librccl.so"],
            releases: &[("5.4", "trixie"), ("7.2", "experimental")],
            extra: Some("rccl"),
        }],
        notes: notes::RCCL,
    },
];
