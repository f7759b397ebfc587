//! The amdgpu driver's files in `/sys` and `/proc`: finding, reading and parsing them.
//!
//! Every reading and setting comes from here. AMD's libraries read the same files, but they lose
//! the cause of a failure, and some builds abort on text that they do not expect.

pub(super) mod accounts;
mod attribute;
mod contents;
mod directory;
pub(super) mod fdinfo;
mod history;
mod levels;
mod location;
mod node;
pub(super) mod parse;
pub(super) mod pci_ids;
pub(super) mod perf;
mod profiles;
mod reader;
mod table;

pub(super) use attribute::{Attribute, Number};
pub(super) use levels::{Level, Levels};
pub(super) use location::{Location, driver_version, locations};
pub(super) use node::{KfdLink, KfdNode};
pub(super) use profiles::Profiles;
pub(super) use reader::Reader;
pub(super) use table::{Field, Table};
