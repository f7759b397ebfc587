//! Event names: a counter with its qualifiers.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use super::Preset;
use crate::{Error, Result};

/// A preset or a native counter on one GPU, written `NAME:device=N` or `NAME:device=N:instance=I`.
///
/// `device` is mandatory, and is the GPU's index in [`hsa::gpus`](crate::hsa::gpus). That is not
/// its HIP ordinal if `HIP_VISIBLE_DEVICES` or its like is set:
/// [`Gpu::hsa_index`](crate::system::Gpu::hsa_index) gives it for a HIP device. `instance` picks one
/// instance of a counter that has several; without it they are summed. The GRBM block's cycle
/// counters are the exception: every die counts the same cycles, so the largest is taken.
///
/// Parsing needs no ROCm. Spaces around the parts and PAPI's component prefix (`rocm:::` or
/// `rocp_sdk:::`) make no difference. Nor does letter case, unless a GPU has two native counters that
/// differ only in that, such as `LDSBankConflict` and `LdsBankConflict`.
///
/// `==` ignores letter case. To tell two such counters apart, compare `as_ref()`, which keeps a native
/// counter's name as it was written.
///
/// ```
/// let event: rocm_safe::counters::Event = " fp32_fma : Instance=2 : device=1".parse()?;
/// assert_eq!(event.to_string(), "PAPI_ROCM_FP32_FMA:device=1:instance=2");
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone)]
pub struct Event {
    text: String,
    /// The original text, if the name was all in lower case. `text` then has it in upper case.
    lower_case: Option<String>,
    hsa_index: usize,
    instance: Option<usize>,
}

impl Event {
    /// The longest text that parses, in bytes.
    pub const MAX_LEN: usize = 256;

    fn new(counter: &str, hsa_index: usize, instance: Option<usize>) -> Self {
        let mut text = format!("{counter}:device={hsa_index}");
        text.extend(instance.map(|instance| format!(":instance={instance}")));
        Self {
            text,
            lower_case: None,
            hsa_index,
            instance,
        }
    }

    /// The name without qualifiers. A native counter's name keeps its spelling, except that one
    /// written all in lower case is shown in upper case, unless that would name another counter.
    pub fn counter(&self) -> &str {
        self.text.split(':').next().unwrap_or_default()
    }

    /// The name of a native counter, as it was written.
    pub(super) fn spelling(&self) -> &str {
        self.as_ref().split(':').next().unwrap_or_default()
    }

    /// The same event, shown as it was written.
    pub(super) fn as_spelt(&self) -> Self {
        Self::new(self.spelling(), self.hsa_index, self.instance)
    }

    /// The preset, or `None` for a native counter.
    pub fn preset(&self) -> Option<Preset> {
        Preset::named(self.counter())
    }

    /// The `device` qualifier: the GPU's index in [`hsa::gpus`](crate::hsa::gpus).
    #[doc(alias = "device")]
    pub fn hsa_index(&self) -> usize {
        self.hsa_index
    }

    /// The one instance that is counted, or `None` for their sum.
    pub fn instance(&self) -> Option<usize> {
        self.instance
    }
}

impl Preset {
    /// The event that counts it on a GPU, over all instances.
    ///
    /// [`Gpu::hsa_index`](crate::system::Gpu::hsa_index) gives the number for a HIP device.
    pub fn on(self, hsa_index: usize) -> Event {
        Event::new(self.name(), hsa_index, None)
    }
}

impl FromStr for Event {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.len() > Self::MAX_LEN {
            let message = format!("an event's name is at most {} bytes", Self::MAX_LEN);
            return Err(Error::parse(message, Some(Self::MAX_LEN)));
        }
        // `part` is always a slice of `text`.
        let fault = |part: &str, why: &str| {
            let position = part.as_ptr().addr() - text.as_ptr().addr();
            Error::parse(format!("event {:?}: {why}", text.trim()), Some(position))
        };
        let body = match text.split_once(":::") {
            None => text,
            Some((component, body)) => match &*component.trim().to_ascii_lowercase() {
                "rocm" | "rocp_sdk" => body,
                _ => return Err(fault(component, "the component is not rocm or rocp_sdk")),
            },
        };
        let mut parts = body.split(':').map(str::trim);
        let name = parts.next().unwrap_or(body);
        if name.is_empty() || !name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_') {
            let why = "a counter's name has only letters, digits and underscores";
            return Err(fault(name, why));
        }
        let preset = match Preset::is_prefixed(name) {
            true => Some(name.parse()?),
            false => Preset::named(name),
        };
        let (mut device, mut instance) = (None, None);
        for part in parts.filter(|part| !part.is_empty()) {
            let (key, value) = part.split_once('=').unwrap_or((part, ""));
            let slot = match &*key.trim().to_ascii_lowercase() {
                "device" => &mut device,
                "instance" => &mut instance,
                _ => return Err(fault(part, "the qualifiers are device=N and instance=N")),
            };
            let number = value.trim().parse();
            let number = number.map_err(|_| fault(part, "a qualifier takes a number from 0"))?;
            if slot.replace(number).is_some() {
                return Err(fault(part, "a qualifier is given twice"));
            }
        }
        let Some(device) = device else {
            let why = format!("the device qualifier is mandatory, as in {name}:device=0");
            return Err(fault(&name[name.len()..], &why));
        };
        let name = preset.map_or(name, |preset| preset.name());
        if name.bytes().any(|b| b.is_ascii_uppercase()) {
            return Ok(Self::new(name, device, instance));
        }
        Ok(Self {
            lower_case: Some(Self::new(name, device, instance).text),
            ..Self::new(&name.to_ascii_uppercase(), device, instance)
        })
    }
}

impl PartialEq for Event {
    fn eq(&self, other: &Self) -> bool {
        self.text.eq_ignore_ascii_case(&other.text)
    }
}

impl Eq for Event {}

impl Hash for Event {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text.to_ascii_uppercase().hash(state);
    }
}

impl AsRef<str> for Event {
    fn as_ref(&self) -> &str {
        self.lower_case.as_ref().unwrap_or(&self.text)
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for Event {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
