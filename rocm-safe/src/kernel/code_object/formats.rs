//! The table of buffered printf formats, `amdhsa.printf`.
//!
//! An entry of HIP's is `0:0:HASH,FORMAT`, and a record in the buffer names its format by hash.
//! An entry of OpenCL's is `ID:COUNT:SIZE:...:FORMAT`, with COUNT sizes.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::layout::place;
use super::refusal::malformed;
use crate::{Error, Result};

const PREFIX: &[u8] = b"0:0:";
/// The compiler lists this entry for a format that is not a constant.
const PLACEHOLDER: &[u8] = b"0:0:ffffffff,\"Non const format string\"";

/// One of HIP's entries. The ranges are places in the image.
struct Entry {
    hash: u64,
    digits: Range<usize>,
    format: Range<usize>,
}

pub(super) struct Formats {
    entries: Vec<Entry>,
    pub texts: Vec<String>,
}

fn split(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = text.iter().position(|&byte| byte == separator)?;
    Some((&text[..at], &text[at + 1..]))
}

/// Takes a leading `NUMBER:`. HIP uses `std::stoi`, whose exception would end the process.
fn take_number(text: &mut &[u8]) -> Option<u16> {
    let digits;
    (digits, *text) = split(text, b':')?;
    str::from_utf8(digits).ok()?.parse().ok()
}

/// What follows an entry's numbers.
fn body(mut entry: &[u8]) -> Option<&[u8]> {
    take_number(&mut entry)?;
    for _ in 0..take_number(&mut entry)? {
        take_number(&mut entry)?;
    }
    Some(entry)
}

impl Formats {
    /// `table` holds slices of `image`.
    pub fn parse(image: &[u8], table: &[&[u8]]) -> Result<Self> {
        let corrupt = || malformed("its table of printf formats is corrupt");
        let (mut entries, mut texts, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for &entry in table {
            let mut format = body(entry).ok_or_else(corrupt)?;
            if entry.starts_with(PREFIX) {
                let digits;
                (digits, format) = split(format, b',').ok_or_else(corrupt)?;
                let hash = str::from_utf8(digits).ok().filter(|hash| hash.len() <= 16);
                let hash = hash.and_then(|hash| u64::from_str_radix(hash, 16).ok());
                entries.push(Entry {
                    hash: hash.ok_or_else(corrupt)?,
                    digits: place(image, digits),
                    format: place(image, format),
                });
            }
            if entry != PLACEHOLDER && seen.insert(format) {
                texts.push(String::from_utf8_lossy(format).into_owned());
            }
        }
        Ok(Self { entries, texts })
    }

    /// Copies the image, and rewrites in place the entries that HIP would mishandle.
    pub fn repair(&self, image: &[u8]) -> Result<Vec<u8>> {
        let mut copy = image.to_vec();
        let used: HashSet<u64> = self.entries.iter().map(|entry| entry.hash).collect();
        let mut spare = (1..u64::MAX).filter(|hash| !used.contains(hash));
        let mut formats: HashMap<u64, &[u8]> = HashMap::new();
        for entry in &self.entries {
            let format = &image[entry.format.clone()];
            if let Some(earlier) = formats.insert(entry.hash, format) {
                // The compiler lists a format once for each call site, but HIP treats a repeated
                // hash as a collision and prints nothing. So each repeat gets an unused hash.
                let width = entry.digits.len();
                let digits = format!("{:0width$x}", spare.next().unwrap_or_default());
                if earlier != format || digits.len() != width {
                    return Err(collision(earlier, format));
                }
                copy[entry.digits.clone()].copy_from_slice(digits.as_bytes());
            } else if decoded_length(format) % 8 == 7 {
                // With its NUL this format is a multiple of 8 bytes long, and HIP's padding would
                // then overrun its heap block by 7 bytes.
                // A final `%` lengthens it and prints nothing. The room comes from the entry's
                // first `0`, which HIP does not read.
                let whole = &mut copy[entry.digits.start - PREFIX.len()..entry.format.end];
                whole[0] = b'%';
                whole.rotate_left(1);
            }
        }
        Ok(copy)
    }
}

/// A format's length after HIP has replaced the backslash escapes that it knows.
fn decoded_length(format: &[u8]) -> usize {
    let saved = |at: usize| match format[at..] {
        [b'\\', b'a' | b'b' | b'f' | b'n' | b'r' | b'v', ..] => 1,
        [b'\\', b'7', b'2', ..] => 2,
        _ => 0,
    };
    format.len() - (0..format.len()).map(saved).sum::<usize>()
}

fn collision(one: &[u8], other: &[u8]) -> Error {
    Error::invalid_image(format!(
        "the printf formats \"{}\" and \"{}\" have one hash, so HIP cannot tell them apart; \
         change the text of either, or use the hostcall kind of printf",
        one.escape_ascii(),
        other.escape_ascii()
    ))
}
