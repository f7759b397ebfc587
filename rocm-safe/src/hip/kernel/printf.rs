//! What a device can print, and what a launch and a wait must do about a kernel's `printf`.

use std::io;

use crate::code_object::{CodeObject, Kernel};
use crate::error::Reason;
use crate::hip::runtime::output;
use crate::hip::{Attribute, Device, Limit};
use crate::printf::{Buffer, Kind};
use crate::runtime::topology;
use crate::{Error, PciAddress, Result, ResultExt};

/// A link's flags: they are valid (1), and it has no 32-bit (4) and no 64-bit (8) atomics.
const NO_ATOMICS: u64 = 1 | 4 | 8;

/// Device `printf`. See [`printf`](crate::printf) for the two kinds.
impl Device {
    /// Whether this GPU can serve a kind of `printf`. Hostcall needs atomics on its link to the
    /// host, which some chipsets and virtual machines lack; the buffered kind always works.
    ///
    /// ```no_run
    /// let device = rocm_safe::hip::Device::new(0)?;
    /// assert!(device.supports_printf(rocm_safe::printf::Kind::Buffered)?);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Io`] if HIP cannot tell, as 5.7 cannot, and the driver's topology is unreadable.
    #[doc(alias = "hipDeviceAttributeHostNativeAtomicSupported")]
    pub fn supports_printf(self, kind: Kind) -> Result<bool> {
        if kind == Kind::Buffered {
            return Ok(true);
        }
        let answer = self.attribute(Attribute::HostNativeAtomicSupported);
        match answer.supported()? {
            Some(atomics) => Ok(atomics != 0),
            None => link_has_atomics(self.properties()?.pci_address())
                .map_err(|cause| Error::io(format_args!("cannot read {}", topology::NODES), cause)),
        }
    }

    /// The buffer that each launch with buffered `printf` gets.
    ///
    /// To ask for another size, pass [`Limit::PrintfFifoSize`] to [`set_limit`](Self::set_limit).
    /// HIP 5.7 to 7.2 refuse with [`Error::NotSupported`].
    ///
    /// ```no_run
    /// let buffer = rocm_safe::hip::Device::new(0)?.printf_buffer()?;
    /// assert_eq!(buffer, rocm_safe::printf::Buffer::new(4 << 20));
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// Only [those of any call](crate::hip#errors).
    #[doc(alias = "hipLimitPrintfFifoSize")]
    pub fn printf_buffer(self) -> Result<Buffer> {
        Ok(match self.limit(Limit::PrintfFifoSize).supported()? {
            Some(bytes) => Buffer::new(bytes),
            None => Buffer::for_max_block_size(self.properties()?.max_block_size()),
        })
    }
}

/// Reads the link flags in the driver's topology, which HIP itself decides by.
fn link_has_atomics(gpu: PciAddress) -> io::Result<bool> {
    let links = topology::node_at(gpu)?.links()?;
    let mut flags = links.into_iter().filter_map(|link| link.get("flags"));
    Ok(flags.all(|flags| flags & NO_ATOMICS != NO_ATOMICS))
}

/// Whether a function prints, and whether its GPU supports that. It is decided when the function is
/// looked up.
#[derive(Debug)]
pub(in crate::hip) struct Printing {
    prints: bool,
    refusal: Option<Error>,
}

impl Printing {
    pub(in crate::hip) fn of(device: Device, kernel: &Kernel) -> Self {
        let kind = kernel.printf_kind();
        // If we cannot tell, the launch goes ahead and HIP decides.
        let unserved = kind.is_some_and(|kind| matches!(device.supports_printf(kind), Ok(false)));
        let refusal = unserved.then(|| {
            Error::not_supported(
                format!("hostcall printf in `{}`", kernel.name()),
                Reason::Device,
                format!(
                    "{device} has no PCIe atomics; compile with printf::Kind::Buffered ({}), with \
                     optimisation, and with no assert or malloc, which make host calls too",
                    Kind::Buffered.compiler_option()
                ),
            )
        });
        Self {
            prints: kind.is_some(),
            refusal,
        }
    }

    /// Refuses a launch that the device cannot serve.
    #[inline]
    pub(super) fn check(&self) -> Result<()> {
        self.refusal.as_ref().map_or(Ok(()), |it| Err(it.clone()))
    }

    /// Keeps the kernel's output after what Rust has printed so far.
    #[inline]
    pub(super) fn before_launch(&self) {
        if self.prints {
            output::expect();
        }
    }
}

/// `Workaround::GraphLosesPrintf`: refuses to capture a launch from a module with buffered
/// `printf`.
pub(in crate::hip) fn check_capture(code: &CodeObject) -> Result<()> {
    let mut kernels = code.kernels().iter();
    let Some(kernel) = kernels.find(|kernel| kernel.printf_kind() == Some(Kind::Buffered)) else {
        return Ok(());
    };
    let name = kernel.name();
    let what = format!("capturing from a module with buffered printf (in `{name}`)");
    let why = "a graph would lose the output; use the hostcall kind, or launch without a graph";
    Err(Error::not_supported(what, Reason::LibraryVersion, why))
}
