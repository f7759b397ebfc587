//! Formats, and the size of the record that a call writes.

use std::str::FromStr;

use crate::{Error, Result};

const MAX_FORMAT_BYTES: usize = 1 << 20;
const CONTROL_WORD: usize = 4;
/// Every field after the control word is a whole number of these.
const SLOT: usize = 8;

/// What a format expects of one argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Parameter {
    /// `%d`, `%i`, `%o`, `%u`, `%x`, `%X`, or a `*` for a width or a precision.
    Integer,
    /// `%c`.
    Character,
    /// `%f`, `%e`, `%g`, `%a`, or their capitals.
    Float,
    /// `%s`.
    String,
    /// `%p`, or `%n`, which the host ignores.
    Pointer,
}

/// One argument of a call, as far as it decides the record's size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Argument {
    /// A number or a pointer, of 8 bytes at most.
    Scalar,
    /// A string of this many bytes, not counting its NUL.
    String(usize),
    /// A null pointer.
    Null,
    /// A vector or a wide integer of this many bytes.
    Bytes(usize),
}

/// The string, up to its first NUL if it has one.
impl From<&str> for Argument {
    fn from(text: &str) -> Self {
        Self::String(text.find('\0').unwrap_or(text.len()))
    }
}

/// A `printf` format that the device's `printf` can handle, of at most 1 MiB.
///
/// It is the string that the kernel holds: a newline, not the two characters `\n`.
///
/// ```
/// use rocm_safe::Error;
/// use rocm_safe::printf::{Format, Parameter};
///
/// let format = Format::parse("%*d is %.2f%%\n")?;
/// assert!(format.parameters().eq([Parameter::Integer, Parameter::Integer, Parameter::Float]));
///
/// // The device has no `long double`.
/// assert!(matches!(Format::parse("x = %Lf"), Err(Error::Parse(at)) if at.position() == Some(4)));
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Format {
    length: usize,
    /// Each parameter, and the offset of its `%`.
    parameters: Vec<(Parameter, usize)>,
    constant: bool,
}

fn fault(position: usize, why: &str) -> Error {
    let message = format!("printf format, at byte {position}: {why}");
    Error::parse(message, Some(position))
}

fn skip(rest: &mut &[u8], wanted: impl Fn(&u8) -> bool) {
    *rest = &rest[rest.iter().take_while(|byte| wanted(byte)).count()..];
}

fn take(rest: &mut &[u8], prefix: &str) -> bool {
    let after = rest.strip_prefix(prefix.as_bytes());
    after.inspect(|after| *rest = after).is_some()
}

/// Reads what follows a `%`, and reports each parameter that it takes.
fn conversion(rest: &mut &[u8], mut report: impl FnMut(Parameter)) -> Result<(), &'static str> {
    if take(rest, "%") {
        return Ok(());
    }
    let mut number = |rest: &mut &[u8]| match take(rest, "*") {
        true => report(Parameter::Integer),
        false => skip(rest, u8::is_ascii_digit),
    };
    skip(rest, |byte| b"-+ #0'".contains(byte));
    number(rest);
    if take(rest, ".") {
        number(rest);
    }
    let mut lengths = ["hh", "h", "ll", "l", "j", "z", "t", "L"].into_iter();
    let length = lengths.find(|length| take(rest, length)).unwrap_or("");
    let Some(letter) = rest.split_off_first() else {
        return Err("the conversion is not finished; write %% for a percent sign");
    };
    let (parameter, length_fits) = match letter {
        b'd' | b'i' | b'o' | b'u' | b'x' | b'X' => (Parameter::Integer, length != "L"),
        b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' => {
            (Parameter::Float, matches!(length, "" | "l"))
        }
        b'c' => (Parameter::Character, length.is_empty()),
        b's' => (Parameter::String, length.is_empty()),
        b'p' => (Parameter::Pointer, length.is_empty()),
        b'n' => (Parameter::Pointer, length != "L"),
        b'$' => return Err("device printf has no numbered arguments"),
        _ => return Err("not a conversion of device printf; write %% for a percent sign"),
    };
    report(parameter);
    match length_fits {
        true => Ok(()),
        false => Err("device printf has no such length modifier for this conversion"),
    }
}

impl Format {
    /// Reads a constant format, such as a string literal.
    ///
    /// # Errors
    /// [`Error::Parse`], with the position of the `%`, if a conversion is malformed or is one that
    /// the device lacks (`%1$d`, `%ls`, `%Lf`); or if the format has a NUL, or is too long.
    pub fn parse(format: impl AsRef<[u8]>) -> Result<Self> {
        let format = format.as_ref();
        if format.len() > MAX_FORMAT_BYTES {
            return Err(fault(MAX_FORMAT_BYTES, "a format may have at most 1 MiB"));
        }
        let mut parameters = Vec::new();
        let mut rest = format;
        while let Some(byte) = rest.split_off_first() {
            let position = format.len() - rest.len() - 1;
            match byte {
                0 => return Err(fault(position, "a NUL would end the format here")),
                b'%' => conversion(&mut rest, |kind| parameters.push((kind, position)))
                    .map_err(|why| fault(position, why))?,
                _ => {}
            }
        }
        Ok(Self {
            length: format.len(),
            parameters,
            // The compiler cannot tell an empty format from an unknown one.
            constant: !format.is_empty(),
        })
    }

    /// Marks the format as one that the compiler cannot see, such as a kernel's argument.
    ///
    /// Each record then holds the format's text, and a string argument is stored as a pointer, so
    /// `%s` does not print it. HIP [misreads](super#what-hip-misreads) such records.
    ///
    /// ```
    /// use rocm_safe::printf::{Argument, Format};
    ///
    /// let format = Format::parse("thread %d is ready\n")?;
    /// assert_eq!(format.record_bytes(&[Argument::Scalar])?, 20);
    /// assert_eq!(format.at_run_time().record_bytes(&[Argument::Scalar])?, 36);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    #[must_use]
    pub fn at_run_time(mut self) -> Self {
        self.constant = false;
        self
    }

    /// What each argument must be, in order.
    pub fn parameters(&self) -> impl ExactSizeIterator<Item = Parameter> {
        self.parameters.iter().map(|&(parameter, _)| parameter)
    }

    /// The bytes that one buffered call takes. Surplus arguments take room too; widths and
    /// precisions change nothing. A size is given also for a call that HIP
    /// [misreads](super#what-hip-misreads).
    ///
    /// ```
    /// use rocm_safe::printf::{Argument, Format};
    ///
    /// // 12 bytes for the call, and 8 for a number. A string and its NUL are padded to a multiple of 8.
    /// let format = Format::parse("%d: %s\n")?;
    /// assert_eq!(format.record_bytes(&[Argument::Scalar, "converged".into()])?, 12 + 8 + 16);
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Parse`], with the position of the conversion, if its argument is missing, or if it
    /// is `%s` and its argument is no string. [`Error::InvalidArgument`] if the size overflows.
    pub fn record_bytes(&self, arguments: &[Argument]) -> Result<usize> {
        if let Some(&(_, position)) = self.parameters.get(arguments.len()) {
            let (needed, given) = (self.parameters.len(), arguments.len());
            let why = format!("too few arguments: the format takes {needed}, and has {given}");
            return Err(fault(position, &why));
        }
        let padded = |length: usize| length.checked_add(1)?.checked_next_multiple_of(SLOT);
        let format = if self.constant { 0 } else { self.length };
        let mut total = padded(format).map(|bytes| CONTROL_WORD + bytes);
        for (index, &argument) in arguments.iter().enumerate() {
            let bytes = match (self.parameters.get(index), argument) {
                (Some(&(Parameter::String, at)), Argument::Scalar | Argument::Bytes(_)) => {
                    let why = format!("%s needs a string, and argument {} is none", index + 1);
                    return Err(fault(at, &why));
                }
                (Some((Parameter::String, _)), Argument::String(n)) if self.constant => padded(n),
                (Some((Parameter::String, _)), Argument::Null) if self.constant => Some(0),
                (_, Argument::Bytes(size)) => Some(size.max(SLOT)),
                _ => Some(SLOT),
            };
            total = total.zip(bytes).and_then(|(a, b)| a.checked_add(b));
        }
        total.ok_or_else(|| Error::invalid_argument("the printf record's size overflows"))
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(format: &str) -> Result<Self> {
        Self::parse(format)
    }
}
