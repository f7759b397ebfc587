//! Which readings a GPU has ever given. One that then stops is `Unreadable`, not `NotSupported`.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// More than the files and table fields that one GPU can have.
const SLOTS: usize = 256;

/// A set of hashes, in which 0 is a free slot. It has no lock, so that readings work in an exit
/// handler and in a forked child.
pub(super) struct History([AtomicU64; SLOTS]);

impl History {
    pub fn new() -> Self {
        Self([const { AtomicU64::new(0) }; SLOTS])
    }

    /// The source's hash, and the slots in the order in which they are searched for it.
    fn probe(&self, source: impl Hash) -> (u64, impl Iterator<Item = &AtomicU64>) {
        let mut hasher = DefaultHasher::new();
        source.hash(&mut hasher);
        let hash = hasher.finish().max(1);
        let (before, after) = self.0.split_at(hash as usize % SLOTS);
        (hash, after.iter().chain(before))
    }

    pub fn contains(&self, source: impl Hash) -> bool {
        let (hash, slots) = self.probe(source);
        let held = slots.map(|slot| slot.load(Relaxed));
        held.take_while(|&held| held != 0).any(|held| held == hash)
    }

    pub fn insert(&self, source: impl Hash) {
        let (hash, mut slots) = self.probe(source);
        slots.any(|slot| {
            let claimed = slot.compare_exchange(0, hash, Relaxed, Relaxed);
            claimed.is_ok() || claimed == Err(hash)
        });
    }
}
