//! A GPU's attributes, and the limits that can be set on it.

use hip_sys::{hipDeviceAttribute_t, hipError_t, hipLimit_t};

use crate::error::Reason;
use crate::hip::Device;
use crate::hip::runtime::status::unsupported_if;
use crate::runtime::call::call;
use crate::runtime::workaround::Workaround;
use crate::{Error, Result};

macro_rules! attributes {
    ($($(#[$doc:meta])* $name:ident = $raw:ident,)*) => {
        /// A figure that [`Device::attribute`] reads. A yes or no is 1 or 0.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[doc(alias = "hipDeviceAttribute_t")]
        pub enum Attribute {
            $($(#[$doc])* $name,)*
        }

        impl Attribute {
            fn raw(self) -> hipDeviceAttribute_t {
                match self {
                    $(Self::$name => hipDeviceAttribute_t::$raw,)*
                }
            }
        }
    };
}

attributes! {
    /// The peak shader clock, in kHz.
    ClockRate = hipDeviceAttributeClockRate,
    /// The peak memory clock, in kHz.
    MemoryClockRate = hipDeviceAttributeMemoryClockRate,
    /// The rate of a kernel's `wall_clock64()`, in kHz.
    WallClockRate = hipDeviceAttributeWallClockRate,
    /// The width of the memory bus, in bits.
    MemoryBusWidth = hipDeviceAttributeMemoryBusWidth,
    /// The L2 cache, in bytes.
    L2CacheSize = hipDeviceAttributeL2CacheSize,
    /// The 32-bit registers of one block.
    MaxRegistersPerBlock = hipDeviceAttributeMaxRegistersPerBlock,
    /// The shared memory of one multiprocessor, in bytes.
    MaxSharedMemoryPerMultiprocessor = hipDeviceAttributeMaxSharedMemoryPerMultiprocessor,
    /// The revision of the chip.
    AsicRevision = hipDeviceAttributeAsicRevision,
    /// Whether kernels of different streams can run at once.
    ConcurrentKernels = hipDeviceAttributeConcurrentKernels,
    /// Whether cooperative launches work.
    CooperativeLaunch = hipDeviceAttributeCooperativeLaunch,
    /// Whether memory is protected by ECC.
    EccEnabled = hipDeviceAttributeEccEnabled,
    /// Whether the CPU can address all of device memory.
    IsLargeBar = hipDeviceAttributeIsLargeBar,
    /// Whether kernels can address pinned host memory.
    CanMapHostMemory = hipDeviceAttributeCanMapHostMemory,
    /// Whether the link to the host carries atomic operations. HIP 5.7 cannot tell.
    HostNativeAtomicSupported = hipDeviceAttributeHostNativeAtomicSupported,
    /// Whether managed memory migrates. Where it does not, it stays on the host.
    ManagedMemory = hipDeviceAttributeManagedMemory,
    /// Whether the CPU and the GPU can use managed memory at once.
    ConcurrentManagedAccess = hipDeviceAttributeConcurrentManagedAccess,
    /// Whether kernels can address ordinary host memory.
    PageableMemoryAccess = hipDeviceAttributePageableMemoryAccess,
    /// Whether fine-grained device memory exists.
    FineGrainSupport = hipDeviceAttributeFineGrainSupport,
    /// Whether stream-ordered pools exist.
    MemoryPoolsSupported = hipDeviceAttributeMemoryPoolsSupported,
    /// Whether the virtual memory calls work.
    VirtualMemoryManagementSupported = hipDeviceAttributeVirtualMemoryManagementSupported,
    /// Whether textures and surfaces exist.
    ImageSupport = hipDeviceAttributeImageSupport,
    /// The alignment that a texture's memory needs, in bytes.
    TextureAlignment = hipDeviceAttributeTextureAlignment,
}

/// A size, in bytes, that [`Device::limit`] reads and [`Device::set_limit`] changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[doc(alias = "hipLimit_t")]
pub enum Limit {
    /// The stack of each thread. Before HIP 6.4 it is at most 16 KiB.
    StackSize,
    /// The heap behind a kernel's `malloc`. HIP creates it at the first launch that needs it, and
    /// ignores later changes.
    MallocHeapSize,
    /// The buffer behind buffered `printf`. HIP 5.7 to 7.2 can neither read nor change its size.
    PrintfFifoSize,
}

impl Limit {
    fn raw(self) -> hipLimit_t {
        match self {
            Self::StackSize => hipLimit_t::hipLimitStackSize,
            Self::MallocHeapSize => hipLimit_t::hipLimitMallocHeapSize,
            Self::PrintfFifoSize => hipLimit_t::hipLimitPrintfFifoSize,
        }
    }

    fn explain(self, error: Error) -> Error {
        unsupported_if(
            error,
            hipError_t::hipErrorUnsupportedLimit,
            format!("the limit {self:?}"),
            Reason::LibraryVersion,
            "this version of HIP keeps it fixed",
        )
    }
}

impl Device {
    /// Reads one attribute, in the unit that its variant gives.
    ///
    /// # Errors
    /// [`Error::NotSupported`] when this HIP does not know it.
    #[doc(alias = "hipDeviceGetAttribute")]
    pub fn attribute(self, attribute: Attribute) -> Result<i32> {
        let hip = self.enter()?;
        let mut value = 0;
        // SAFETY: the pointer is to a local, and none of our attributes is wider than an `int`.
        unsafe { call!(hip.hipDeviceGetAttribute(&mut value, attribute.raw(), self.raw())) }
            .map_err(|error| {
                unsupported_if(
                    error,
                    hipError_t::hipErrorInvalidValue,
                    format!("the attribute {attribute:?}"),
                    Reason::LibraryVersion,
                    "this version of HIP does not know it",
                )
            })?;
        Ok(value)
    }

    /// Reads a limit, in bytes.
    ///
    /// # Errors
    /// [`Error::NotSupported`] when this HIP does not have it.
    #[doc(alias = "hipDeviceGetLimit")]
    pub fn limit(self, limit: Limit) -> Result<usize> {
        let hip = self.enter()?;
        let mut bytes = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(hip.hipDeviceGetLimit(&mut bytes, limit.raw())) }
            .map_err(|error| limit.explain(error))?;
        Ok(bytes)
    }

    /// Changes a limit, in bytes, for later launches.
    ///
    /// # Errors
    /// [`Error::NotSupported`] when this HIP does not have it, [`Error::InvalidArgument`] when
    /// the size is too large.
    #[doc(alias = "hipDeviceSetLimit")]
    pub fn set_limit(self, limit: Limit, bytes: usize) -> Result<()> {
        let hip = self.enter()?;
        // Older versions accept a larger size and report it back, but give a launch only this much.
        const OLD_STACK_BYTES: usize = 16 << 10;
        if limit == Limit::StackSize
            && bytes > OLD_STACK_BYTES
            && Workaround::StackSizeCut.applies(crate::hip::version()?)
        {
            return Err(Error::invalid_argument(format!(
                "a stack of {bytes} bytes is too large: before 6.4, hipDeviceSetLimit gives at \
                 most {OLD_STACK_BYTES}"
            )));
        }
        // SAFETY: HIP checks both values.
        unsafe { call!(hip.hipDeviceSetLimit(limit.raw(), bytes)) }
            .map_err(|error| limit.explain(error))
    }
}
