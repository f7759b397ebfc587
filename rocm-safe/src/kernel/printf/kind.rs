//! The two ways in which device `printf` reaches the host.

/// How a kernel's `printf` reaches the host. It is chosen when the kernel is compiled.
///
/// ```
/// use rocm_safe::printf::Kind;
///
/// # let has_pcie_atomics = false;
/// let kind = if has_pcie_atomics { Kind::Hostcall } else { Kind::Buffered };
/// assert_eq!(kind.compiler_option(), "-mprintf-kind=buffered");
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum Kind {
    /// A host thread serves each call as it is made. Nothing is lost, but it needs PCIe atomics.
    #[default]
    Hostcall,
    /// Calls fill a buffer that is printed when the kernel ends. A call that does not fit is lost.
    Buffered,
}

impl Kind {
    /// The compiler option that selects this kind.
    pub const fn compiler_option(self) -> &'static str {
        match self {
            Self::Hostcall => "-mprintf-kind=hostcall",
            Self::Buffered => "-mprintf-kind=buffered",
        }
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Hostcall => "hostcall",
            Self::Buffered => "buffered",
        })
    }
}
