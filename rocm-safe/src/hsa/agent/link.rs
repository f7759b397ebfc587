//! How one agent reaches another's memory.

use std::mem::offset_of;

use hsa_sys::{hsa_amd_link_info_type_t as RawKind, hsa_amd_memory_pool_link_info_t as RawLink};

use crate::units::Bandwidth;

/// The path from one [`Agent`](crate::hsa::Agent) to the memory of another.
///
/// ```no_run
/// let gpu = &rocm_safe::hsa::gpus()?[0];
/// let link = gpu.link_to(gpu.host_pool()?.owner())?.expect("a GPU reaches the host");
/// println!("{:?}, {:?}, atomics: {}", link.kind(), link.max_bandwidth(), link.has_atomics());
/// assert!(link.distance() > 0);
/// assert_eq!(gpu.link_to(gpu)?, None);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "hsa_amd_memory_pool_link_info_t")]
pub struct Link {
    kind: LinkKind,
    distance: u32,
    max_megabytes: u32,
    atomics: bool,
    coherent: bool,
}

/// The technology of a [`Link`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "hsa_amd_link_info_type_t")]
pub enum LinkKind {
    /// PCI Express.
    Pcie,
    /// XGMI, which AMD sells as Infinity Fabric.
    Xgmi,
    /// Another, such as the link between two CPU sockets.
    Other,
}

impl Link {
    /// Takes the struct as bytes, because its C `bool`s may hold values other than 0 and 1.
    pub(super) fn parse(raw: [u8; size_of::<RawLink>()]) -> Self {
        let word = |offset: usize| bytemuck::pod_read_unaligned::<u32>(&raw[offset..offset + 4]);
        Self {
            kind: match RawKind(word(offset_of!(RawLink, link_type))) {
                RawKind::HSA_AMD_LINK_INFO_TYPE_PCIE => LinkKind::Pcie,
                RawKind::HSA_AMD_LINK_INFO_TYPE_XGMI => LinkKind::Xgmi,
                _ => LinkKind::Other,
            },
            distance: word(offset_of!(RawLink, numa_distance)),
            max_megabytes: word(offset_of!(RawLink, max_bandwidth)),
            atomics: raw[offset_of!(RawLink, atomic_support_32bit)] != 0
                && raw[offset_of!(RawLink, atomic_support_64bit)] != 0,
            coherent: raw[offset_of!(RawLink, coherent_support)] != 0,
        }
    }

    /// Its technology.
    pub fn kind(&self) -> LinkKind {
        self.kind
    }

    /// The driver's weight for the path, on the scale of NUMA distances: lower is nearer.
    pub fn distance(&self) -> u32 {
        self.distance
    }

    /// Its peak bandwidth, if the driver gives one.
    pub fn max_bandwidth(&self) -> Option<Bandwidth> {
        let bytes = u64::from(self.max_megabytes) * 1_000_000;
        (bytes != 0).then(|| Bandwidth::from_bytes_per_second(bytes))
    }

    /// Whether it carries both 32-bit and 64-bit atomics.
    pub fn has_atomics(&self) -> bool {
        self.atomics
    }

    /// Whether it keeps caches coherent.
    pub fn is_coherent(&self) -> bool {
        self.coherent
    }
}
