//! ROCTx ranges that have begun. Each becomes one record when it ends.

use std::collections::HashMap;

use super::Activity;
use super::sink::{Sink, Timing};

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
    /// The newest is last. `None` holds the place of one for which there was no room.
    by_key: HashMap<RangeKey, Vec<Option<OpenRange>>>,
    count: usize,
}

impl Sink {
    pub(super) fn begin_range(&mut self, key: RangeKey, range: OpenRange) {
        if !self.covers(range.timing.start_ns) {
            return;
        }
        if self.ranges.count < self.capacity {
            self.ranges.count += 1;
            self.ranges.by_key.entry(key).or_default().push(Some(range));
            return;
        }
        self.dropped += 1;
        if let Some(stack) = self.ranges.by_key.get_mut(&key) {
            stack.push(None);
        }
    }

    /// A range that began before the session is not known, and not recorded.
    pub(super) fn end_range(&mut self, key: RangeKey, end_ns: u64) {
        let Some(mut stack) = self.ranges.by_key.remove(&key) else {
            return;
        };
        let range = stack.pop().flatten();
        if !stack.is_empty() {
            self.ranges.by_key.insert(key, stack);
        }
        range
            .into_iter()
            .for_each(|range| self.record_range(range, end_ns));
    }

    pub(super) fn end_all_ranges(&mut self, end_ns: u64) {
        let stacks = std::mem::take(&mut self.ranges.by_key).into_values();
        for range in stacks.flatten().flatten() {
            self.record_range(range, end_ns);
        }
    }

    fn record_range(&mut self, range: OpenRange, end_ns: u64) {
        self.ranges.count -= 1;
        let timing = Timing {
            end_ns,
            ..range.timing
        };
        self.push(
            range.domain,
            range.function,
            timing,
            Activity::Marker(range.text),
        );
    }
}
