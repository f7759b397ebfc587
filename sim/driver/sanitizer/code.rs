//! The code objects that HSA has loaded.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use crate::lock;

static LOADED: Mutex<BTreeMap<u64, Arc<Code>>> = Mutex::new(BTreeMap::new());

pub struct Code {
    /// HSA's handle of the executable that it is a part of.
    pub executable: u64,
    /// Where it is loaded, with its `__device__` and `__constant__` variables.
    pub range: Range<u64>,
    /// An address on the GPU, less the same address in the file.
    pub load_delta: u64,
    /// The file, if it has source lines.
    pub file: Option<Vec<u8>>,
    /// Whether it belongs to one of AMD's libraries, whose bugs a user cannot fix.
    pub is_amds: bool,
}

pub fn add(code: Code) {
    lock(&LOADED).insert(code.range.start, Arc::new(code));
}

pub fn remove(executable: u64) {
    lock(&LOADED).retain(|_, code| code.executable != executable);
}

pub fn clear() {
    lock(&LOADED).clear();
}

pub fn at(address: u64) -> Option<Arc<Code>> {
    let loaded = lock(&LOADED);
    let (_, code) = loaded.range(..=address).next_back()?;
    code.range.contains(&address).then(|| Arc::clone(code))
}
