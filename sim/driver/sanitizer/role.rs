//! What a memory instruction means for synchronization.

/// What an access does to the place that it touches.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Load,
    Store,
    /// An atomic addition. It races with a plain load, which would see a partial sum.
    Sum,
    /// Any other atomic. It races with nothing: a compare-and-swap loop starts with a plain load,
    /// and on some GPUs an atomic store is the same instruction as a plain one.
    Atomic {
        reads: bool,
        writes: bool,
    },
}

#[derive(Clone, Copy, Default)]
pub struct Role {
    /// Its effects if it reads and if it writes, unless it is a plain load or store.
    effects: Option<[Effect; 2]>,
    /// Whether it gives the wave a value through which another wave may have signalled.
    pub acquires: bool,
}

impl Role {
    /// Takes an instruction as comgr prints it.
    pub fn of(text: &str) -> Self {
        let mnemonic = text.split(' ').next().unwrap_or(text);
        let named = |parts: &[&str]| parts.iter().any(|part| mnemonic.contains(part));
        let has = |flags: &[&str]| {
            (text.split(' ')).any(|word| flags.iter().any(|flag| word.starts_with(flag)))
        };
        let atomic = |reads: bool, writes: bool| Effect::Atomic { reads, writes };
        let is_lds_atomic =
            mnemonic.starts_with("ds_") && !named(&["_read", "_load_", "_write", "_store_"]);
        if is_lds_atomic || named(&["_atomic_"]) {
            let effect = match named(&["_add", "_sub", "_inc", "_dec"]) {
                true => Effect::Sum,
                false => atomic(!named(&["xchg", "_swap"]), true),
            };
            return Self {
                effects: Some([effect; 2]),
                acquires: named(&["_rtn"]) || has(&["glc", "sc0"]) || text.contains("_RETURN"),
            };
        }
        // Atomic and volatile loads and stores are marked to bypass the caches.
        let is_coherent = has(&["glc", "dlc", "sc0", "sc1", "scope:"]);
        Self {
            effects: is_coherent.then_some([atomic(true, false), atomic(false, true)]),
            acquires: is_coherent && named(&["_load"]),
        }
    }

    pub fn effect(self, writes: bool) -> Effect {
        self.effects.unwrap_or([Effect::Load, Effect::Store])[usize::from(writes)]
    }
}
