//! A GPU's fixed properties, read through either version of `hipDeviceProp_t`.

use std::ffi::c_int;
use std::mem::MaybeUninit;

use hip_sys::Hip;

use crate::error::Reason;
use crate::hip::Dim3;
use crate::hip::runtime::dimensions::MAX_GRID;
use crate::runtime::call::call;
use crate::runtime::workaround::Workaround;
use crate::types::text::from_field as text;
use crate::{Error, PciAddress, Result, ResultExt, Target, Version};

/// What HIP counts as one multiprocessor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MultiprocessorKind {
    /// One compute unit, as on GCN and CDNA.
    ComputeUnit,
    /// A pair of compute units, as on RDNA unless `GPU_ENABLE_WGP_MODE=0`.
    WorkgroupProcessor,
}

/// A GPU's name, target and limits. Rarer figures are in [`Device::attribute`](crate::hip::Device::attribute).
///
/// ```no_run
/// use rocm_safe::ResultExt;
///
/// let gpu = rocm_safe::hip::Device::new(0)?.properties()?;
/// println!("{} at {}: {} compute units", gpu.name(), gpu.pci_address(), gpu.compute_units());
/// println!("part of the CPU: {:?}", gpu.is_integrated().supported()?);
/// assert!([32, 64].contains(&gpu.wave_size()));
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "hipDeviceProp_t")]
pub struct Properties {
    name: String,
    target: Target,
    uuid: String,
    pci_address: PciAddress,
    total_memory: usize,
    max_shared: usize,
    wave_size: u32,
    multiprocessors: u32,
    multiprocessor: MultiprocessorKind,
    max_block_size: u32,
    max_block: Dim3,
    max_threads_per_multiprocessor: u32,
    integrated: Option<bool>,
}

fn count(value: c_int) -> u32 {
    value.try_into().unwrap_or(0)
}

/// Parses `GPU_ENABLE_WGP_MODE` as HIP does.
fn wgp_mode() -> bool {
    std::env::var("GPU_ENABLE_WGP_MODE").map_or(true, |value| {
        value == "true" || value.trim().parse::<i32>().is_ok_and(|number| number != 0)
    })
}

impl Properties {
    pub(super) fn read(hip: &Hip, version: Version, ordinal: i32) -> Result<Self> {
        let fills_integrated = !Workaround::IntegratedUnfilled.applies(version);
        let mut bus_id = [0; 32];
        let mut uuid = hip_sys::hipUUID { bytes: [0; 16] };
        // SAFETY: the pointers are to locals, and the length is the array's.
        unsafe {
            call!(hip.hipDeviceGetPCIBusId(bus_id.as_mut_ptr(), 32, ordinal))?;
            call!(hip.hipDeviceGetUuid(&mut uuid, ordinal))?;
        }

        // The old and the new `hipDeviceProp_t` have the same names for these fields.
        macro_rules! read_with {
            ($function:ident) => {{
                let mut raw = MaybeUninit::zeroed();
                // SAFETY: the struct is the one that this function fills.
                unsafe { call!(hip.$function(raw.as_mut_ptr(), ordinal)) }.and_then(|()| {
                    // SAFETY: it holds only integers and pointers, for which zero is valid.
                    let raw = unsafe { raw.assume_init() };
                    let target: Target = text(&raw.gcnArchName).parse()?;
                    Ok(Self {
                        name: text(&raw.name),
                        uuid: format!("GPU-{}", text(&uuid.bytes)),
                        pci_address: text(&bus_id).parse()?,
                        total_memory: raw.totalGlobalMem,
                        max_shared: raw.sharedMemPerBlock,
                        wave_size: count(raw.warpSize),
                        multiprocessors: count(raw.multiProcessorCount),
                        multiprocessor: if target.major() >= 10 && wgp_mode() {
                            MultiprocessorKind::WorkgroupProcessor
                        } else {
                            MultiprocessorKind::ComputeUnit
                        },
                        max_block_size: count(raw.maxThreadsPerBlock),
                        max_block: raw.maxThreadsDim.map(count).into(),
                        max_threads_per_multiprocessor: count(raw.maxThreadsPerMultiProcessor),
                        integrated: fills_integrated.then_some(raw.integrated != 0),
                        target,
                    })
                })
            }};
        }
        match read_with!(hipGetDevicePropertiesR0600).supported()? {
            Some(properties) => Ok(properties),
            None => read_with!(hipGetDeviceProperties),
        }
    }

    /// The product's name, such as `AMD Instinct MI210`.
    #[doc(alias = "hipDeviceGetName")]
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The architecture and its features, such as `gfx90a:sramecc+:xnack-`.
    #[doc(alias = "gcnArchName")]
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// The UUID, written as HSA writes it: `GPU-` and 16 hexadecimal digits. Some GPUs have none.
    #[doc(alias = "hipDeviceGetUuid")]
    pub fn uuid(&self) -> Option<&str> {
        // A GPU that has none gets `GPU-XX`.
        (self.uuid.len() == 20).then_some(&self.uuid)
    }

    /// Where the GPU sits on the PCI bus.
    #[doc(alias = "hipDeviceGetPCIBusId")]
    pub fn pci_address(&self) -> PciAddress {
        self.pci_address
    }

    /// Device memory, in bytes.
    #[doc(alias = "totalGlobalMem", alias = "hipDeviceTotalMem")]
    pub fn total_memory_bytes(&self) -> usize {
        self.total_memory
    }

    /// The most shared memory (LDS) of one block, static and dynamic together, in bytes.
    #[doc(alias = "sharedMemPerBlock")]
    pub fn max_shared_bytes(&self) -> usize {
        self.max_shared
    }

    /// Threads in a wavefront: 64, or 32 on RDNA.
    #[doc(alias = "warpSize")]
    pub fn wave_size(&self) -> u32 {
        self.wave_size
    }

    /// HIP's count, in the unit that [`Properties::multiprocessor_kind`] gives.
    #[doc(alias = "multiProcessorCount")]
    pub fn multiprocessors(&self) -> u32 {
        self.multiprocessors
    }

    /// What a multiprocessor is on this GPU.
    pub fn multiprocessor_kind(&self) -> MultiprocessorKind {
        self.multiprocessor
    }

    /// Compute units, as on the data sheet.
    pub fn compute_units(&self) -> u32 {
        match self.multiprocessor {
            MultiprocessorKind::ComputeUnit => self.multiprocessors,
            MultiprocessorKind::WorkgroupProcessor => self.multiprocessors.saturating_mul(2),
        }
    }

    /// The most threads in one block.
    #[doc(alias = "maxThreadsPerBlock")]
    pub fn max_block_size(&self) -> u32 {
        self.max_block_size
    }

    /// The most threads along each dimension of a block.
    #[doc(alias = "maxThreadsDim")]
    pub fn max_block(&self) -> Dim3 {
        self.max_block
    }

    /// The most blocks along each dimension of a grid: what every version of HIP takes.
    /// The threads along a dimension must also fit a `u32`.
    #[doc(alias = "maxGridSize")]
    pub fn max_grid(&self) -> Dim3 {
        MAX_GRID
    }

    /// The most threads that are resident on one multiprocessor.
    #[doc(alias = "maxThreadsPerMultiProcessor")]
    pub fn max_threads_per_multiprocessor(&self) -> u32 {
        self.max_threads_per_multiprocessor
    }

    /// Whether the GPU shares its memory with the CPU.
    ///
    /// # Errors
    /// [`Error::NotSupported`] before HIP 6.2.
    #[doc(alias = "integrated")]
    pub fn is_integrated(&self) -> Result<bool> {
        self.integrated.ok_or_else(|| {
            let why = "HIP calls every GPU discrete before 6.2";
            Error::not_supported("telling an integrated GPU", Reason::LibraryVersion, why)
        })
    }
}
