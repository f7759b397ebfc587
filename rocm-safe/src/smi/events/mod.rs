//! Readings by name, with the names, units and qualifiers of PAPI's `rocm_smi` component.
//!
//! ```no_run
//! use rocm_safe::smi::events::EventTable;
//!
//! let table = EventTable::new()?;
//! let mut set = table.event_set(["temp_current:device=0:sensor=1", "rocm_smi:::energy_count:device=0"])?;
//! set.start()?;
//! let values = set.read()?;
//! set.stop()?;
//! for (event, value) in set.events().iter().zip(values) {
//!     println!("{} = {value} {}", event.name(), event.unit());
//! }
//! # Ok::<(), rocm_safe::Error>(())
//! ```
//!
//! An [`EventTable`] lists what this machine really gives, and says why the rest is absent. An
//! [`EventSet`] is resolved once and read many times. [`EventName`] checks a name with no GPU.

mod catalog;
mod event;
mod listing;
mod name;
mod row;
mod set;
mod table;

pub use event::{Event, Value};
pub use name::EventName;
pub use set::EventSet;
pub use table::EventTable;
