//! Checks that the ranks of one process make matching calls, as RCCL does not.

use std::collections::{BTreeMap, VecDeque};

use super::request::{Kind, Request};
use crate::{Error, Result};

/// The requests that some ranks have made and others have yet to make.
#[derive(Debug)]
pub(super) struct Ledger {
    ranks: usize,
    /// A queue for each pair of sender and receiver, and one, under `None`, for the collectives.
    lanes: BTreeMap<Option<(usize, usize)>, Lane>,
}

#[derive(Debug)]
struct Lane {
    open: VecDeque<Entry>,
    /// How many of the `open` requests each party has made. The parties are the sender and the
    /// receiver, or for collectives every rank.
    made: Vec<usize>,
}

/// A request, as made by the first rank to make it.
#[derive(Clone, Copy, Debug)]
struct Entry {
    rank: usize,
    request: Request,
    /// The number of collectives in that rank's group. It must match too, as RCCL sorts a group's
    /// collectives and picks an algorithm by their total size.
    grouped: usize,
}

impl Entry {
    fn meet(self, theirs: Self) -> Result<()> {
        let is_transfer = self.request.route(self.rank).is_some();
        let why = match is_transfer {
            true if self.request.count == theirs.request.count => return Ok(()),
            false if self.request == theirs.request && self.grouped == theirs.grouped => {
                return Ok(());
            }
            false if self.request == theirs.request => format!(
                ", in a group of {} and not {}: ranks must group their collectives alike",
                theirs.grouped, self.grouped
            ),
            _ => String::new(),
        };
        Err(Error::invalid_argument(format!(
            "rank {}'s {} would meet rank {}'s {}{why}",
            self.rank, self.request, theirs.rank, theirs.request
        )))
    }
}

impl Ledger {
    pub(super) fn new(ranks: usize) -> Self {
        let lanes = BTreeMap::new();
        Self { ranks, lanes }
    }

    /// Enters the requests of a group, or none of them if one does not match another rank's.
    pub(super) fn enter(
        &mut self,
        requests: impl Iterator<Item = (usize, Request)> + Clone,
    ) -> Result<()> {
        let (mut entered, mut collectives) = (0, vec![0; self.ranks]);
        for (rank, request) in requests.clone() {
            collectives[rank] += usize::from(request.route(rank).is_none());
        }
        let outcome = requests.clone().try_for_each(|(rank, request)| {
            let (lane, party) = self.lane(rank, request);
            let entry = Entry {
                rank,
                request,
                grouped: collectives[rank],
            };
            match lane.open.get(lane.made[party]) {
                None => lane.open.push_back(entry),
                Some(&theirs) => entry.meet(theirs)?,
            }
            lane.made[party] += 1;
            entered += 1;
            Ok(())
        });
        for (rank, request) in requests.take(entered) {
            let (lane, party) = self.lane(rank, request);
            match outcome {
                Ok(()) => lane.close_finished(),
                Err(_) => lane.take_back(party),
            }
        }
        outcome
    }

    fn lane(&mut self, rank: usize, request: Request) -> (&mut Lane, usize) {
        let (parties, party) = match request.kind {
            Kind::Send(_) => (2, 0),
            Kind::Receive(_) => (2, 1),
            _ => (self.ranks, rank),
        };
        let new = || Lane {
            open: VecDeque::new(),
            made: vec![0; parties],
        };
        let lane = self.lanes.entry(request.route(rank)).or_insert_with(new);
        (lane, party)
    }
}

impl Lane {
    fn close_finished(&mut self) {
        let finished = self.made.iter().copied().min().unwrap_or(0);
        self.open.drain(..finished);
        self.made.iter_mut().for_each(|made| *made -= finished);
    }

    fn take_back(&mut self, party: usize) {
        self.made[party] -= 1;
        (self.open).truncate(self.made.iter().copied().max().unwrap_or(0));
    }
}

#[cfg(test)]
mod tests {
    use super::super::element::format_of;
    use super::*;

    /// The model keeps every request, and compares each rank's list with every other's.
    #[test]
    fn it_agrees_with_comparing_whole_histories() {
        let mut random = fastrand::Rng::with_seed(16);
        let mut ledger = Ledger::new(3);
        let mut history: Vec<Vec<(usize, Request)>> = Vec::new();
        let agree = |history: &[Vec<(usize, Request)>]| {
            let groups = |rank, kind| {
                let is_own = move |it: &&(usize, Request)| it.0 == rank && it.1.kind == kind;
                let own = move |group: &Vec<_>| {
                    Vec::from_iter(group.iter().filter(is_own).map(|it| it.1.count))
                };
                history.iter().map(own).filter(|own| !own.is_empty())
            };
            (0..9).map(|pair| (pair / 3, pair % 3)).all(|(a, b)| {
                let mut gathers = groups(a, Kind::AllGather).zip(groups(b, Kind::AllGather));
                let receives = groups(b, Kind::Receive(a)).flatten();
                let mut sends = groups(a, Kind::Send(b)).flatten().zip(receives);
                gathers.all(|(x, y)| x == y) && sends.all(|(x, y)| x == y)
            })
        };
        let mut refused = 0;
        for _ in 0..300 {
            let mut group = Vec::new();
            for _ in 0..random.usize(1..4) {
                let peer = random.usize(..3);
                let kind = [Kind::AllGather, Kind::Send(peer), Kind::Receive(peer)];
                let request = Request {
                    kind: kind[random.usize(..3)],
                    format: format_of::<u8>(),
                    count: random.usize(..5) / 4,
                };
                group.push((random.usize(..3), request));
            }
            let accepted = ledger.enter(group.iter().copied()).is_ok();
            history.push(group);
            assert_eq!(accepted, agree(&history));
            if !accepted {
                history.pop();
                refused += 1;
            }
        }
        assert!((30..270).contains(&refused));
    }
}
