//! What each raw crate binds.

use super::notes::{self, Note};

pub struct Crate {
    /// Its directory in the checkout.
    pub directory: &'static str,
    /// The tree whose headers it is made from.
    pub tree: &'static str,
    /// The directory of those headers under `usr/include`, and our wrapper in `xtask/headers`.
    pub headers: &'static str,
    /// The header that states the version, and the start of its macros' names.
    pub version: (&'static str, &'static str),
    pub tables: &'static [Table],
    pub notes: &'static [Note],
}

pub struct Table {
    /// The name of the struct, and of the `rocm_loader::Library`.
    pub name: &'static str,
    pub title: &'static str,
    /// Patterns for the functions that it has, and for those that it leaves to another table.
    pub functions: &'static str,
    pub except: Option<&'static str>,
}

pub const CRATES: [Crate; 4] = [
    Crate {
        directory: "hip-sys",
        tree: "experimental",
        headers: "hip",
        version: ("hip_version.h", "HIP_VERSION_"),
        tables: &[
            Table {
                name: "Hip",
                title: "HIP",
                functions: "(__)?hip.*",
                except: Some("hiprtc.*"),
            },
            Table {
                name: "Hiprtc",
                title: "hiprtc",
                functions: "hiprtc.*",
                except: None,
            },
        ],
        notes: notes::HIP,
    },
    Crate {
        directory: "hsa-sys",
        tree: "experimental",
        headers: "hsa",
        version: ("hsa_ext_amd.h", "HSA_AMD_INTERFACE_VERSION_"),
        tables: &[Table {
            name: "Hsa",
            title: "HSA",
            functions: "hsa_.*",
            except: None,
        }],
        notes: notes::HSA,
    },
    Crate {
        directory: "rocm-smi-sys",
        tree: "experimental",
        headers: "rocm_smi",
        version: ("rocm_smi64Config.h", "rocm_smi_VERSION_"),
        tables: &[Table {
            name: "RocmSmi",
            title: "rocm_smi",
            functions: "rsmi_.*",
            except: None,
        }],
        notes: notes::ROCM_SMI,
    },
    Crate {
        directory: "amd-smi-sys",
        tree: "forky",
        headers: "amd_smi",
        version: ("amdsmi.h", "AMDSMI_LIB_VERSION_"),
        tables: &[Table {
            name: "AmdSmi",
            title: "amd-smi",
            functions: "amdsmi_.*",
            except: None,
        }],
        notes: &[],
    },
];
