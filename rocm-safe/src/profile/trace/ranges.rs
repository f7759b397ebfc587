//! ROCTx ranges that have begun. Each becomes one record when it ends.

use std::collections::HashMap;

use super::timing::Timing;

pub(super) const MARK: &str = "roctxMarkA";
pub(super) const PUSH: &str = "roctxRangePushA";
pub(super) const START: &str = "roctxRangeStartA";
/// The SDK's names for whole ranges.
pub(super) const THREAD_RANGE: &str = "roctxThreadRangeA";
pub(super) const PROCESS_RANGE: &str = "roctxProcessRangeA";

/// What ties a range's end to its beginning.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum RangeKey {
    /// One of this crate's guards.
    Guard(u64),
    /// The newest range that a thread has pushed.
    Thread(u64),
    /// ROCTx's id for a range that any thread may stop.
    Started(u64),
    /// The correlation id of a range that the SDK reports as one call.
    Call(u64),
}

pub(super) struct OpenRange {
    pub(super) domain: &'static str,
    pub(super) function: &'static str,
    pub(super) text: String,
    pub(super) timing: Timing,
}

#[derive(Default)]
pub(super) struct OpenRanges {
    /// A stack for each key. `None` stands for a discarded range, so that its end pops no other.
    by_key: HashMap<RangeKey, Vec<Option<OpenRange>>>,
    count: usize,
}

impl OpenRanges {
    /// Returns false, and discards the range, if `capacity` ranges are already open.
    pub(super) fn begin(&mut self, key: RangeKey, range: OpenRange, capacity: usize) -> bool {
        let has_room = self.count < capacity;
        if has_room {
            self.count += 1;
            self.by_key.entry(key).or_default().push(Some(range));
        } else if let Some(stack) = self.by_key.get_mut(&key) {
            stack.push(None);
        }
        has_room
    }

    pub(super) fn end(&mut self, key: RangeKey) -> Option<OpenRange> {
        let mut stack = self.by_key.remove(&key)?;
        let range = stack.pop().flatten();
        if !stack.is_empty() {
            self.by_key.insert(key, stack);
        }
        range.inspect(|_| self.count -= 1)
    }

    pub(super) fn end_all(&mut self) -> Vec<OpenRange> {
        let stacks = std::mem::take(self).by_key.into_values();
        stacks.flatten().flatten().collect()
    }
}
