//! The memory and modules that captured work uses. Its graph keeps them alive, and orders each
//! replay with other work on the memory.

use std::any::Any;
use std::collections::HashMap;
use std::fmt::Debug;
use std::ops::Range;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

use crate::Result;
use crate::hip::runtime::device::Device;
use crate::hip::stream::handle::Stream;
use crate::hip::stream::order::{Access, Order};
use crate::hip::stream::queue::Entered;

/// Something that is only kept alive.
pub(in crate::hip) type KeepAlive = Arc<dyn Debug + Send + Sync + UnwindSafe + RefUnwindSafe>;

/// Memory that a graph can hold.
pub(in crate::hip) trait Ordered:
    Any + Send + Sync + UnwindSafe + RefUnwindSafe
{
    fn order(&self) -> &Order;

    /// Whether it is known to be plain memory on that GPU, and not the host's or a peer's.
    fn is_local_to(&self, _device: Device) -> bool {
        false
    }
}

#[derive(Default)]
pub(in crate::hip) struct Holdings {
    /// Keyed by the address of the memory's [`Order`], which all buffers of one module variable
    /// share.
    memory: HashMap<usize, Usage>,
    /// By the value's address.
    kept: HashMap<usize, KeepAlive>,
}

struct Usage {
    memory: Arc<dyn Ordered>,
    /// How many uses of each [`Access`] each range has.
    ranges: HashMap<Range<usize>, [usize; 3]>,
}

/// One recorded use of memory. A change to the graph gives it to [`Holdings::release`].
pub(in crate::hip) struct Claim {
    key: usize,
    range: Range<usize>,
    access: Access,
}

impl Holdings {
    /// Puts a replay on `stream` after the work that it conflicts with.
    pub(in crate::hip) fn acquire(&self, hip: &Entered<'_>, stream: &Stream) -> Result<()> {
        for Usage { memory, ranges } in self.memory.values() {
            for (range, counts) in ranges {
                let access = match counts {
                    [_, 0, 0] => Access::Read,
                    [_, _, 0] => Access::SharedWrite,
                    _ => Access::Write,
                };
                memory.order().acquire(hip, stream, range.clone(), access)?;
            }
        }
        Ok(())
    }

    pub(super) fn end_capture(&self) {
        (self.memory.values()).for_each(|usage| usage.memory.order().end_capture());
    }

    /// Holds `memory`, and gives its key.
    pub(super) fn hold(&mut self, memory: Arc<dyn Ordered>) -> usize {
        let key = std::ptr::from_ref(memory.order()).addr();
        let ranges = HashMap::new();
        self.memory.entry(key).or_insert(Usage { memory, ranges });
        key
    }

    pub(super) fn get(&self, key: usize) -> Option<&Arc<dyn Ordered>> {
        Some(&self.memory.get(&key)?.memory)
    }

    pub(in crate::hip) fn claim(
        &mut self,
        memory: Arc<dyn Ordered>,
        range: Range<usize>,
        access: Access,
    ) -> Claim {
        let key = self.hold(memory);
        if let Some(usage) = self.memory.get_mut(&key) {
            usage.ranges.entry(range.clone()).or_default()[access as usize] += 1;
        }
        Claim { key, range, access }
    }

    /// Removes one recorded use, and drops our reference to the memory if that was the last. The
    /// memory's own drop waits for the replays that used it.
    pub(in crate::hip) fn release(&mut self, claim: Claim) {
        let Some(usage) = self.memory.get_mut(&claim.key) else {
            return;
        };
        if let Some(counts) = usage.ranges.get_mut(&claim.range) {
            counts[claim.access as usize] -= 1;
            if *counts == [0; 3] {
                usage.ranges.remove(&claim.range);
            }
        }
        if usage.ranges.is_empty() {
            self.memory.remove(&claim.key);
        }
    }

    pub(super) fn keep(&mut self, value: KeepAlive) {
        self.kept.insert(Arc::as_ptr(&value).addr(), value);
    }

    pub(in crate::hip) fn is_local_to(&self, device: Device) -> bool {
        let mut usages = self.memory.values();
        usages.all(|usage| usage.memory.is_local_to(device))
    }

    /// Drops the references to memory, and returns the other kept values that `next` does not keep.
    pub(in crate::hip) fn outdated_by(mut self, next: &Self) -> Vec<KeepAlive> {
        self.kept.retain(|key, _| !next.kept.contains_key(key));
        self.kept.into_values().collect()
    }
}
