//! The one error type, and what its variants carry.
//!
//! ```
//! use rocm_safe::{Error, PciAddress, ResultExt};
//!
//! // `supported` forgives what a machine cannot do, and nothing else.
//! let typo = "0000:2g:00.0".parse::<PciAddress>().supported();
//! assert!(matches!(typo, Err(Error::Parse(_))));
//! ```

use std::any::Any;
use std::error::Error as StdError;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::{fmt, io};

use super::returned::Returned;

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. The message says what to do where there is a remedy.
///
/// Its `source()` is the cause: the [`Status`] of a C call, a [`std::io::Error`], or the loader's
/// error. The type is two words wide, so it is cheap to return.
#[derive(Clone)]
#[non_exhaustive]
pub enum Error {
    /// This machine, library or device cannot do what was asked.
    NotSupported(NotSupported),
    /// A ROCm library is absent or does not load. The message lists where we looked.
    LibraryNotFound(Detail),
    /// The `amdgpu` kernel driver is not there.
    NoDriver(Detail),
    /// The process may not open the device, or may not change the setting.
    PermissionDenied(Detail),
    /// The driver is there but no GPU is visible. The message names any visibility mask.
    NoGpu(Detail),
    /// An allocation did not fit.
    OutOfMemory(Detail),
    /// An argument is out of range, or does not go with the others.
    InvalidArgument(Detail),
    /// The call is valid, but not now: too late, already running, or in a forked child.
    InvalidState(Detail),
    /// A code object or an offload bundle is malformed, or is for another GPU.
    InvalidImage(Detail),
    /// A name, a list or a format does not parse.
    Parse(ParseError),
    /// The compiler refused the source.
    Compile(CompileError),
    /// A file could not be read or written. [`Error::io_kind`] tells why.
    Io(Detail),
    /// A C call failed in a way that no other variant describes.
    Call(Detail),
    /// The GPU is suspended to save power, and was left so. Its readings are back when it wakes.
    Asleep(Detail),
    /// The GPU is no longer there: it was unplugged, fell off the bus, or lost its driver.
    Lost(Detail),
    /// The driver has this reading, but gave an error or nonsense for it, as it does in a reset.
    Unreadable(Detail),
    /// Another GPU, process or machine did not do its part within the time that was allowed.
    TimedOut(Detail),
}

/// Prints the variant and the message, because `unwrap` and a failing `main` show `Debug`.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {self}", self.parts().0)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self.parts().1, f)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.parts().1.source()
    }
}

impl Error {
    /// The variant's name, and what it carries.
    fn parts(&self) -> (&'static str, &dyn StdError) {
        match self {
            Self::NotSupported(it) => ("NotSupported", it),
            Self::LibraryNotFound(it) => ("LibraryNotFound", it),
            Self::NoDriver(it) => ("NoDriver", it),
            Self::PermissionDenied(it) => ("PermissionDenied", it),
            Self::NoGpu(it) => ("NoGpu", it),
            Self::OutOfMemory(it) => ("OutOfMemory", it),
            Self::InvalidArgument(it) => ("InvalidArgument", it),
            Self::InvalidState(it) => ("InvalidState", it),
            Self::InvalidImage(it) => ("InvalidImage", it),
            Self::Parse(it) => ("Parse", it),
            Self::Compile(it) => ("Compile", it),
            Self::Io(it) => ("Io", it),
            Self::Call(it) => ("Call", it),
            Self::Asleep(it) => ("Asleep", it),
            Self::Lost(it) => ("Lost", it),
            Self::Unreadable(it) => ("Unreadable", it),
            Self::TimedOut(it) => ("TimedOut", it),
        }
    }

    /// The library, C function and raw status behind this error, if a C call gave it.
    pub fn status(&self) -> Option<Status> {
        self.source()?.downcast_ref().copied()
    }

    /// Takes back the value that was moved into the call that failed, such as the vector of
    /// `Device::register` or the pinned buffer of a copy. Those calls say so under *Errors*.
    ///
    /// Returns `None` if the error holds no `T`, or is a clone. A value that you do not take is
    /// dropped with the error.
    ///
    /// ```no_run
    /// use rocm_safe::hip::{Device, PinnedBuffer};
    ///
    /// let stream = Device::new(0)?.create_stream()?;
    /// let (data, mut too_short) = (stream.device().register(vec![1u8, 2])?, stream.alloc(1)?);
    /// let mut error = stream.start_copy_to_device(data, &mut too_short).unwrap_err();
    /// let data: PinnedBuffer<u8> = error.take_value().expect("the copy gives it back");
    /// assert_eq!(data[..], [1, 2]);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    pub fn take_value<T: Any>(&mut self) -> Option<T> {
        self.returned()?.take()
    }

    /// Gives `value` back to the caller inside this error.
    ///
    /// # Safety
    /// `value` may move to another thread, as a container of `Pod` elements may.
    pub(crate) unsafe fn with_value(mut self, value: impl Any) -> Self {
        if let Some(returned) = self.returned() {
            // SAFETY: the caller's promise.
            *returned = unsafe { Returned::new(value) };
        }
        self
    }

    /// The slot for [`Error::take_value`]. Only the variants that such calls can return have one.
    fn returned(&mut self) -> Option<&mut Returned> {
        match self {
            Self::NotSupported(inner) => Some(&mut inner.0.returned),
            Self::OutOfMemory(detail)
            | Self::InvalidArgument(detail)
            | Self::InvalidState(detail)
            | Self::Call(detail) => Some(&mut detail.0.returned),
            _ => None,
        }
    }

    /// The cause of an [`Error::Io`], such as a missing file or a closed pipe.
    pub fn io_kind(&self) -> Option<io::ErrorKind> {
        Some(self.source()?.downcast_ref::<io::Error>()?.kind())
    }

    /// Whether this is [`Error::NotSupported`].
    pub fn is_not_supported(&self) -> bool {
        matches!(self, Self::NotSupported(_))
    }

    pub(crate) fn not_supported(
        what: impl Into<String>,
        reason: Reason,
        why: impl Into<String>,
    ) -> Self {
        Self::NotSupported(NotSupported::new(what, reason, why))
    }

    #[cold]
    pub(crate) fn invalid_argument(message: impl Into<String>) -> Self {
        Self::InvalidArgument(Detail::new(message))
    }

    #[cold]
    pub(crate) fn invalid_state(message: impl Into<String>) -> Self {
        Self::InvalidState(Detail::new(message))
    }

    pub(crate) fn invalid_image(message: impl Into<String>) -> Self {
        Self::InvalidImage(Detail::new(message))
    }

    pub(crate) fn io(what: impl fmt::Display, cause: io::Error) -> Self {
        Self::Io(Detail::new(format!("{what}: {cause}")).with_cause(cause))
    }

    pub(crate) fn parse(message: impl Into<String>, position: Option<usize>) -> Self {
        Self::Parse(ParseError(Box::new(ParseInner {
            message: message.into(),
            position,
        })))
    }
}

/// ```
/// fn read(path: &str) -> rocm_safe::Result<Vec<u8>> {
///     Ok(std::fs::read(path)?)
/// }
/// let error = read("/no/such/file").unwrap_err();
/// assert_eq!(error.io_kind(), Some(std::io::ErrorKind::NotFound));
/// ```
impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        Self::Io(Detail::new(cause.to_string()).with_cause(cause))
    }
}

/// Treats [`Error::NotSupported`] as an absent value.
pub trait ResultExt<T>: sealed::Sealed {
    /// Turns `NotSupported`, and only that, into `None`.
    ///
    /// # Errors
    /// Every other error, unchanged.
    fn supported(self) -> Result<Option<T>>;
}

impl<T> ResultExt<T> for Result<T> {
    fn supported(self) -> Result<Option<T>> {
        match self {
            Ok(value) => Ok(Some(value)),
            Err(Error::NotSupported(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

mod sealed {
    pub trait Sealed {}
    impl<T> Sealed for super::Result<T> {}
}

/// One of AMD's libraries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Library {
    /// The HIP runtime, `libamdhip64`.
    Hip,
    /// HIP's run-time compiler.
    Hiprtc,
    /// The HSA runtime, `libhsa-runtime64`.
    Hsa,
    /// `librocm_smi64`.
    RocmSmi,
    /// `libamd_smi`, the successor of rocm_smi.
    AmdSmi,
    /// `librocprofiler-sdk`.
    Rocprofiler,
    /// `librocblas`.
    Rocblas,
    /// `librocrand`.
    Rocrand,
    /// `librccl`.
    Rccl,
}

impl fmt::Display for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Hip => "HIP",
            Self::Hiprtc => "hiprtc",
            Self::Hsa => "HSA",
            Self::RocmSmi => "rocm_smi",
            Self::AmdSmi => "amd-smi",
            Self::Rocprofiler => "rocprofiler-sdk",
            Self::Rocblas => "rocBLAS",
            Self::Rocrand => "rocRAND",
            Self::Rccl => "RCCL",
        })
    }
}

/// What a C call returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(alias("hipGetErrorString", "hiprtcGetErrorString", "hsa_status_string"))]
pub struct Status {
    library: Library,
    function: &'static str,
    code: u32,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} gave {} status {}",
            self.function, self.library, self.code
        )
    }
}

impl StdError for Status {}

impl Status {
    pub(crate) const fn new(library: Library, function: &'static str, code: u32) -> Self {
        Self {
            library,
            function,
            code,
        }
    }

    /// The library that was called.
    pub fn library(&self) -> Library {
        self.library
    }

    /// The name of the C function.
    pub fn function(&self) -> &'static str {
        self.function
    }

    /// The raw status, as that library numbers it.
    pub fn code(&self) -> u32 {
        self.code
    }
}

/// Prints ` (status)` when there is one.
struct Suffix(Option<Status>);

impl fmt::Display for Suffix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.map_or(Ok(()), |status| write!(f, " ({status})"))
    }
}

/// The message of an [`Error`]. Its wording may change between releases.
#[derive(Clone, Debug)]
pub struct Detail(Box<DetailInner>);

#[derive(Clone, Debug)]
struct DetailInner {
    message: String,
    status: Option<Status>,
    returned: Returned,
    /// Never set together with `status`, as `Error::status` finds that through `source()`.
    /// Never changed once it is made, so a panic cannot leave it broken.
    cause: Option<Arc<AssertUnwindSafe<Box<dyn StdError + Send + Sync>>>>,
}

impl Detail {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(Box::new(DetailInner {
            message: message.into(),
            status: None,
            returned: Returned::default(),
            cause: None,
        }))
    }

    pub(crate) fn with_cause(mut self, cause: impl StdError + Send + Sync + 'static) -> Self {
        self.0.cause = Some(Arc::new(AssertUnwindSafe(Box::new(cause))));
        self
    }

    pub(crate) fn with_status(mut self, status: Status) -> Self {
        self.0.status = Some(status);
        self
    }
}

impl StdError for Detail {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        match &self.0.cause {
            Some(cause) => Some(&*cause.0),
            None => Some(self.0.status.as_ref()?),
        }
    }
}

impl fmt::Display for Detail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.0.message, Suffix(self.0.status))
    }
}

/// What was asked, and why it is not there.
#[derive(Clone, Debug)]
pub struct NotSupported(Box<NotSupportedInner>);

#[derive(Clone, Debug)]
struct NotSupportedInner {
    what: String,
    reason: Reason,
    why: String,
    status: Option<Status>,
    returned: Returned,
}

impl fmt::Display for NotSupported {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (what, why, status) = (self.what(), self.why(), Suffix(self.0.status));
        write!(f, "{what} is not supported: {why}{status}")
    }
}

impl StdError for NotSupported {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(self.0.status.as_ref()?)
    }
}

impl NotSupported {
    pub(crate) fn new(what: impl Into<String>, reason: Reason, why: impl Into<String>) -> Self {
        Self(Box::new(NotSupportedInner {
            what: what.into(),
            reason,
            why: why.into(),
            status: None,
            returned: Returned::default(),
        }))
    }

    pub(crate) fn with_status(mut self, status: Status) -> Self {
        self.0.status = Some(status);
        self
    }

    /// The thing that was asked for.
    pub fn what(&self) -> &str {
        &self.0.what
    }

    /// Which part of the machine lacks it.
    pub fn reason(&self) -> Reason {
        self.0.reason
    }

    /// The reason in words, with the remedy if there is one.
    pub fn why(&self) -> &str {
        &self.0.why
    }
}

/// Which part of the machine lacks a feature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reason {
    /// This board, or its driver or link.
    Device,
    /// Every GPU of this architecture, or the architecture is unknown.
    Architecture,
    /// This version or build of the library.
    LibraryVersion,
    /// The library does not export the function.
    MissingSymbol,
    /// An optional library is not installed, or cannot attach.
    MissingLibrary,
}

/// Text that does not parse.
#[derive(Clone, Debug)]
pub struct ParseError(Box<ParseInner>);

#[derive(Clone, Debug)]
struct ParseInner {
    message: String,
    position: Option<usize>,
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl StdError for ParseError {}

impl ParseError {
    /// The byte offset of the error in the text, if it is at one place.
    pub fn position(&self) -> Option<usize> {
        self.0.position
    }
}

/// A failed compilation, with the compiler's log.
#[derive(Clone, Debug)]
pub struct CompileError(Box<CompileInner>);

#[derive(Clone, Debug)]
struct CompileInner {
    log: String,
    /// A compiler that crashed gave none.
    status: Option<Status>,
}

impl fmt::Display for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "compilation failed:\n{}", self.log())
    }
}

impl StdError for CompileError {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(self.0.status.as_ref()?)
    }
}

impl CompileError {
    pub(crate) fn new(log: String, status: Option<Status>) -> Self {
        Self(Box::new(CompileInner { log, status }))
    }

    pub(crate) fn with_note(mut self, note: Option<String>) -> Self {
        self.0
            .log
            .extend(note.map(|note| format!("\nnote: {note}")));
        self
    }

    /// What the compiler printed.
    pub fn log(&self) -> &str {
        &self.0.log
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    static_assertions::assert_impl_all!(Error: Send, Sync, Clone, std::error::Error);
    static_assertions::assert_eq_size!(Result<()>, [usize; 2]);

    #[test]
    fn supported_forgives_only_not_supported() {
        let absent: Result<u8> = Err(Error::not_supported("fans", Reason::Device, "none"));
        assert_eq!(absent.supported().unwrap(), None);
        assert_eq!(Ok(7).supported().unwrap(), Some(7));
        let wrong: Result<u8> = Err(Error::invalid_argument("no"));
        assert!(matches!(wrong.supported(), Err(Error::InvalidArgument(_))));
    }

    #[test]
    fn the_source_is_the_cause() {
        let cause = || io::Error::from_raw_os_error(13);
        for error in [Error::io("cannot read x", cause()), cause().into()] {
            let source = error.source().unwrap().downcast_ref::<io::Error>();
            assert_eq!(source.unwrap().raw_os_error(), Some(13));
        }
        let status = Status::new(Library::Hiprtc, "hiprtcCompileProgram", 6);
        let absent = NotSupported::new("this", Reason::Device, "no").with_status(status);
        let refused = CompileError::new(String::new(), Some(status));
        for error in [Error::NotSupported(absent), Error::Compile(refused)] {
            assert_eq!(error.source().unwrap().downcast_ref(), Some(&status));
        }
        assert!(Error::invalid_argument("no").source().is_none());
    }

    #[test]
    fn a_message_names_the_call() {
        let status = Status::new(Library::Hip, "hipMalloc", 2);
        let error = Error::OutOfMemory(Detail::new("out of memory").with_status(status));
        assert_eq!(
            error.to_string(),
            "out of memory (hipMalloc gave HIP status 2)"
        );
        assert_eq!(error.status(), Some(status));
        assert_eq!(error.source().unwrap().downcast_ref(), Some(&status));
        assert_eq!(format!("{error:?}"), format!("OutOfMemory: {error}"));
    }
}
