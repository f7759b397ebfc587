//! Readings by name, with the names, units and qualifiers of PAPI's `rocm_smi` component.
//!
//! Use this where a user or a configuration file chooses the readings. An [`EventTable`] lists what
//! this machine really gives. An [`EventSet`] is resolved once, and read many times.
//!
//! ```no_run
//! use rocm_safe::ResultExt;
//! use rocm_safe::smi::events::{EventSet, EventTable};
//!
//! let table = EventTable::new()?;
//! let mut events = Vec::new();
//! for name in ["temp_current:device=0:sensor=1", "rocm_smi:::fan_rpms:device=0:sensor=0"] {
//!     // This passes over what the board lacks. A misspelt name is still an error.
//!     events.extend(table.event(name).supported()?);
//! }
//!
//! let mut set = EventSet::new(events)?;
//! for _ in 0..3 {
//!     let values = set.read()?;
//!     for (event, value) in set.events().iter().zip(values) {
//!         println!("{} = {value} {}", event.name(), event.unit());
//!     }
//! }
//! # Ok::<(), rocm_safe::Error>(())
//! ```
//!
//! [`EventTable::omitted`] says why the rest is absent, and [`Event::write`] changes a setting.
//! [`EventName`] checks a name with no GPU.

mod catalog;
mod event;
mod listing;
mod name;
mod row;
mod set;
mod table;
mod value;

pub use event::Event;
pub use name::EventName;
pub use set::EventSet;
pub use table::EventTable;
pub use value::Value;
