//! How one kind of event is named, found, read and written.

use super::value::Value;
use crate::Result;
use crate::smi::fault::Raw;
use crate::smi::sysfs::Reader;
use crate::smi::{Device, EccBlock, FirmwareBlock, XgmiEvent};

// Each takes the value of the row's qualifier, or 0.
type Getter<T> = Box<dyn Fn(&mut Reader, u32) -> Raw<T> + Send + Sync>;
type Writer = Box<dyn Fn(Device, u64) -> Result<()> + Send + Sync>;

pub(super) struct Row {
    pub name: String,
    pub key: Key,
    pub unit: &'static str,
    pub description: String,
    pub source: Source,
    /// A cheap test that spares the table a read which is bound to fail.
    pub requires: Option<Getter<()>>,
    pub write: Option<Writer>,
}

pub(super) enum Source {
    Read(Getter<Value>),
    /// Reading blocks for a second, so `requires` alone decides whether it is listed.
    Slow(Getter<Value>),
    /// An XGMI counter: the first of these events that the GPU can start.
    Counter(Vec<XgmiEvent>),
    WriteOnly,
}

/// The qualifier that an event's name takes, besides the device.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Key {
    /// Nothing, not even a device.
    Machine,
    Device,
    /// A bare word, such as `count`.
    Word(&'static str),
    /// `sensor=N`, below this number.
    Sensor(u32),
    /// A row of a table, as in `idx=N`.
    Index(&'static str),
    Firmware,
    Ecc,
    /// `target=N`, another GPU.
    Target,
}

impl Key {
    pub fn word(self) -> Option<&'static str> {
        match self {
            Self::Machine | Self::Device => None,
            Self::Word(word) | Self::Index(word) => Some(word),
            Self::Sensor(_) => Some("sensor"),
            Self::Firmware | Self::Ecc => Some("block"),
            Self::Target => Some("target"),
        }
    }

    pub fn takes_value(self) -> bool {
        !matches!(self, Self::Machine | Self::Device | Self::Word(_))
    }

    /// The name of a value, if values have names.
    pub fn label(self, value: u32) -> Option<&'static str> {
        match self {
            Self::Firmware => Some(FirmwareBlock::ALL.get(value as usize)?.name()),
            Self::Ecc => Some(EccBlock::ALL.get(value as usize)?.name()),
            _ => None,
        }
    }

    /// The values that the qualifier can have for this GPU, on a machine with `gpus` of them.
    pub fn values(self, gpu: u32, gpus: u32) -> impl Iterator<Item = u32> {
        let count = match self {
            Self::Machine | Self::Device | Self::Word(_) => 1,
            Self::Sensor(count) => count,
            // More rows than fit in the driver's file.
            Self::Index(_) => 512,
            Self::Firmware => FirmwareBlock::ALL.len() as u32,
            Self::Ecc => EccBlock::ALL.len() as u32,
            Self::Target => gpus,
        };
        (0..count).filter(move |&value| self != Self::Target || value != gpu)
    }
}

impl Row {
    pub fn requires(
        &mut self,
        test: impl Fn(&mut Reader, u32) -> Raw<()> + Send + Sync + 'static,
    ) -> &mut Self {
        self.requires = Some(Box::new(test));
        self
    }

    pub fn write(&mut self, write: impl Fn(Device, u64) -> Result<()> + Send + Sync + 'static) {
        self.write = Some(Box::new(write));
    }

    /// Whether the GPU has this event, and for a counter, which one it is. Only a read tells,
    /// since the driver has files that always fail.
    pub fn probe(&self, device: Device, reader: &mut Reader, value: u32) -> Raw<Option<XgmiEvent>> {
        let required = self
            .requires
            .as_ref()
            .map_or(Ok(()), |test| test(reader, value));
        match required {
            // Only the event's own read can tell whether the GPU lacks it.
            Err(fault) if fault.is_temporary() && matches!(self.source, Source::Read(_)) => {}
            required => required?,
        }
        match &self.source {
            Source::Read(read) => read(reader, value).map(|_| None),
            Source::Slow(_) | Source::WriteOnly => Ok(None),
            Source::Counter(events) => {
                let mut start = |&event| {
                    crate::smi::XgmiCounter::start(device, reader, event).map(|_| Some(event))
                };
                let first = start(&events[0]);
                events[1..]
                    .iter()
                    .fold(first, |found, event| found.or_else(|_| start(event)))
            }
        }
    }
}
