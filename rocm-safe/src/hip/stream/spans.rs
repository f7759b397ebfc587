//! For each byte range (*span*) of an allocation: the stream that last wrote it, and the streams
//! that have read it since.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::types::view::Access;

/// A stream, or a test's substitute for one.
pub(super) trait User: Clone {
    fn id(&self) -> usize;

    /// Whether the stream has been destroyed, which happens only after its work has finished.
    fn is_gone(&self) -> bool;
}

#[derive(Clone, Debug)]
struct Users<U> {
    writer: Option<U>,
    readers: Vec<U>,
    /// Users from before an [`Access::SharedWrite`]. Their threads may not have queued their work
    /// yet when the writer waited for them, so the next exclusive access waits for them again.
    overtaken: Vec<U>,
}

impl<U: User> Users<U> {
    /// The streams whose work must finish before `access` to this span.
    fn before(&self, access: Access) -> impl Iterator<Item = &U> {
        let readers = self.readers.iter().filter(move |_| access != Access::Read);
        let overtaken = (self.overtaken.iter()).filter(move |_| access == Access::Write);
        self.writer.iter().chain(readers).chain(overtaken)
    }

    /// Whether `access` by this user needs no wait, and would change nothing here.
    fn allow(&self, id: usize, access: Access) -> bool {
        let wrote = self.writer.as_ref().is_some_and(|user| user.id() == id);
        match access {
            Access::Read => wrote || self.readers.iter().any(|user| user.id() == id),
            Access::SharedWrite => wrote && self.readers.is_empty(),
            Access::Write => wrote && self.readers.is_empty() && self.overtaken.is_empty(),
        }
    }

    fn forget_gone(&mut self) {
        self.writer.take_if(|user| user.is_gone());
        self.readers.retain(|user| !user.is_gone());
        self.overtaken.retain(|user| !user.is_gone());
    }

    fn equal(&self, other: &Self) -> bool {
        let readers = self.readers.iter().map(U::id);
        self.writer.as_ref().map(U::id) == other.writer.as_ref().map(U::id)
            && readers.eq(other.readers.iter().map(U::id))
            && (self.overtaken.iter().map(U::id)).eq(other.overtaken.iter().map(U::id))
    }
}

/// The users of every span. Recording an access takes O(log n + k), for n spans of which it touches
/// k.
#[derive(Debug)]
pub(super) struct Spans<U> {
    bytes: usize,
    /// Keyed by the offset of the first byte. Each span ends where the next starts, and the first
    /// starts at 0.
    spans: BTreeMap<usize, Users<U>>,
    /// When there are this many spans, destroyed streams are removed from all of them.
    tidy_at: usize,
}

impl<U: User> Spans<U> {
    pub(super) fn new(writer: Option<U>, bytes: usize) -> Self {
        let users = Users {
            writer,
            readers: Vec::new(),
            overtaken: Vec::new(),
        };
        Self {
            bytes,
            spans: BTreeMap::from([(0, users)]),
            tidy_at: 64,
        }
    }

    /// The start of the span that has the byte `at`.
    fn start_of(&self, at: usize) -> usize {
        let span = self.spans.range(..=at).next_back();
        span.map_or(0, |(&start, _)| start)
    }

    /// The users that `id` must wait for before it calls [`add`](Self::add). `None` if the access
    /// needs no wait and is recorded already.
    pub(super) fn conflicts(
        &self,
        id: usize,
        range: Range<usize>,
        access: Access,
    ) -> Option<Vec<U>> {
        let touched = self.spans.range(self.start_of(range.start)..range.end);
        let mut changing = (touched.map(|(_, users)| users))
            .filter(|users| !users.allow(id, access))
            .peekable();
        changing.peek()?;
        let earlier = changing.flat_map(|users| users.before(access));
        Some(distinct(earlier.filter(|user| user.id() != id)))
    }

    pub(super) fn add(&mut self, user: &U, range: Range<usize>, access: Access) {
        self.split(range.start);
        self.split(range.end);
        for (_, users) in self.spans.range_mut(range.clone()) {
            users.forget_gone();
            match access {
                Access::Read if users.allow(user.id(), access) => {}
                Access::Read => users.readers.push(user.clone()),
                Access::SharedWrite | Access::Write => {
                    let others = users
                        .before(Access::Write)
                        .filter(|it| it.id() != user.id());
                    users.overtaken = distinct(others.filter(|_| access == Access::SharedWrite));
                    users.writer = Some(user.clone());
                    users.readers.clear();
                }
            }
        }
        self.merge(range.start.saturating_sub(1), range.end);
        if self.spans.len() >= self.tidy_at {
            self.spans.values_mut().for_each(Users::forget_gone);
            self.merge(0, self.bytes);
            self.tidy_at = self.spans.len().max(32) * 2;
        }
    }

    fn split(&mut self, at: usize) {
        let span = self.spans.range(..=at).next_back();
        if let Some((_, users)) = span.filter(|&(&start, _)| start < at && at < self.bytes) {
            self.spans.insert(at, users.clone());
        }
    }

    /// Joins equal neighbours among the spans from the byte `first` to the byte `last`.
    fn merge(&mut self, first: usize, last: usize) {
        let spans = self.spans.range(self.start_of(first)..=last);
        let repeated: Vec<usize> = (spans.clone().zip(spans.skip(1)))
            .filter(|((_, users), (_, next))| users.equal(next))
            .map(|(_, (&start, _))| start)
            .collect();
        for start in repeated {
            self.spans.remove(&start);
        }
    }

    /// The writer of all the bytes, if there is one and nobody else has read any.
    pub(super) fn only_user(&self) -> Option<&U> {
        let (_, users) = self.spans.first_key_value()?;
        let alone = |user: &&U| self.spans.len() == 1 && users.allow(user.id(), Access::Write);
        users.writer.as_ref().filter(alone)
    }

    /// The streams whose work must finish before `access` to the whole allocation.
    pub(super) fn before(&self, access: Access) -> Vec<U> {
        distinct(self.spans.values().flat_map(|users| users.before(access)))
    }
}

fn distinct<'a, U: User + 'a>(users: impl Iterator<Item = &'a U>) -> Vec<U> {
    let mut found: Vec<U> = Vec::new();
    for user in users.filter(|user| !user.is_gone()) {
        if let Err(place) = found.binary_search_by_key(&user.id(), U::id) {
            found.insert(place, user.clone());
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::collections::BTreeSet;

    use super::*;

    /// Gone once the count passes its number.
    impl User for (usize, &Cell<usize>) {
        fn id(&self) -> usize {
            self.0
        }

        fn is_gone(&self) -> bool {
            self.0 < self.1.get()
        }
    }

    #[test]
    fn it_agrees_with_a_record_of_each_byte() {
        let (mut random, gone) = (fastrand::Rng::with_seed(1), Cell::new(0));
        let mut spans = Spans::new(None, 300);
        let mut bytes = vec![(None, BTreeSet::new()); 300];
        for step in 0..20_000 {
            gone.set(step / 500);
            let id = gone.get() + random.usize(..4);
            let start = random.usize(..300);
            let range = start..(start + 1 + random.usize(..6).pow(2)).min(300);
            let access = [Access::Read, Access::Write][random.usize(..2)];
            let mut expected = BTreeSet::new();
            for (writer, readers) in &mut bytes[range.clone()] {
                if access == Access::Write {
                    expected.extend(writer.replace(id));
                    expected.append(readers);
                } else if *writer != Some(id) && readers.insert(id) {
                    expected.extend(*writer);
                }
            }
            expected.retain(|&other| other != id && other >= gone.get());
            let found = spans.conflicts(id, range.clone(), access);
            if found.is_some() {
                spans.add(&(id, &gone), range, access);
            }
            let found = found.into_iter().flatten().map(|user| user.0);
            assert_eq!(found.collect::<BTreeSet<_>>(), expected, "step {step}");
        }
    }

    #[test]
    fn a_use_looks_at_no_more_among_many_spans_than_among_few() {
        #[derive(Clone)]
        struct Counted<'a>(usize, &'a Cell<usize>);
        impl User for Counted<'_> {
            fn id(&self) -> usize {
                self.1.set(self.1.get() + 1);
                self.0
            }

            fn is_gone(&self) -> bool {
                false
            }
        }
        let looks_for_each = |slices: usize| {
            let looks = Cell::new(0);
            let mut spans = Spans::new(Some(Counted(0, &looks)), slices * 2);
            for start in (0..slices * 2).step_by(2) {
                assert!(
                    spans
                        .conflicts(1, start..start + 1, Access::Write)
                        .is_some()
                );
                spans.add(&Counted(1, &looks), start..start + 1, Access::Write);
            }
            looks.get() / slices
        };
        assert!(looks_for_each(100_000) <= 2 * looks_for_each(1000));
    }

    #[test]
    fn a_shared_write_forgets_nobody() {
        let gone = Cell::new(0);
        let mut spans = Spans::new(Some((1, &gone)), 8);
        let mut waits = |id, access| {
            let found = spans.conflicts(id, 0..8, access).into_iter().flatten();
            spans.add(&(id, &gone), 0..8, access);
            found.map(|user| user.0).collect::<Vec<_>>()
        };
        assert_eq!(waits(2, Access::Read), [1]);
        assert_eq!(waits(3, Access::SharedWrite), [1, 2]);
        assert_eq!(waits(3, Access::SharedWrite), [0; 0]);
        assert_eq!(waits(4, Access::Read), [3]);
        assert_eq!(waits(3, Access::Write), [1, 2, 4]);
        assert_eq!(waits(2, Access::Write), [3]);
    }

    #[test]
    fn users_that_are_gone_leave_nothing_behind() {
        let gone = Cell::new(0);
        let mut spans = Spans::new(None, 1 << 20);
        for id in 0..10_000 {
            gone.set(id);
            spans.add(&(id, &gone), 0..8, Access::Read);
            spans.add(&(id, &gone), id * 16 + 16..id * 16 + 24, Access::Write);
        }
        assert!(spans.spans.len() <= 64);
        assert_eq!(spans.spans[&0].readers.len(), 1);
    }
}
