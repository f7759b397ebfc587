//! One event of this machine.

use std::fmt;

use super::row::{Key, Row, Source};
use crate::smi::{Device, XgmiEvent};
use crate::{Error, Result};

/// An event that this machine has. An [`EventSet`](super::EventSet) reads it.
#[derive(Clone)]
pub struct Event {
    pub(super) name: String,
    pub(super) row: &'static Row,
    /// The first GPU, for an event of the whole machine.
    pub(super) device: Device,
    /// The value of the row's qualifier, or 0.
    pub(super) value: u32,
    pub(super) counter: Option<XgmiEvent>,
}

impl Event {
    /// The name with its qualifiers, and without `rocm_smi:::`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the value means, in a few words.
    pub fn description(&self) -> &str {
        &self.row.description
    }

    /// The value's unit, such as "µW". Empty for counts, ids, masks and text.
    pub fn unit(&self) -> &str {
        self.row.unit
    }

    /// The GPU, unless the event is of the whole machine.
    pub fn device(&self) -> Option<Device> {
        (self.row.key != Key::Machine).then_some(self.device)
    }

    /// Whether the event takes one of the GPU's few XGMI counters while its set runs.
    pub fn is_counter(&self) -> bool {
        self.counter.is_some()
    }

    /// Whether the event has a value.
    pub fn is_readable(&self) -> bool {
        !matches!(self.row.source, Source::WriteOnly)
    }

    /// Whether the event is a setting.
    pub fn is_writable(&self) -> bool {
        self.row.write.is_some()
    }

    /// Changes the setting.
    ///
    /// ```no_run
    /// # // Tested on the node mi210x2, as root.
    /// # let table = rocm_safe::smi::events::EventTable::new()?;
    /// let name = "power_cap:device=0:sensor=0";
    /// table.event(name)?.write(250_000_000)?; // µW
    /// assert_eq!(table.event_set([name])?.read()?[0].as_i64(), Some(250_000_000));
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if the event is not a setting, and otherwise as
    /// [`Device::set_power_cap`].
    #[doc(alias = "PAPI_write")]
    pub fn write(&self, value: i64) -> Result<()> {
        let refuse = |why| Error::invalid_argument(format!("{} {why}", self.name));
        let Some(write) = &self.row.write else {
            return Err(refuse("cannot be written"));
        };
        let value = u64::try_from(value).map_err(|_| refuse("takes no negative value"))?;
        write(self.device, value)
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Event").field(&self.name).finish()
    }
}
