//! Checks that the ranks of one process make matching calls, as RCCL does not.

use std::collections::{BTreeMap, VecDeque};

use super::request::{Kind, Request};
use crate::{Error, Result};

/// The requests that some ranks have made and others have yet to make.
#[derive(Debug)]
pub(super) struct Ledger {
    ranks: usize,
    /// One for each route of sends, and one for the collectives.
    lanes: BTreeMap<Option<(usize, usize)>, Lane>,
}

#[derive(Debug)]
struct Lane {
    /// Each with the rank that made it first.
    open: VecDeque<(usize, Request)>,
    /// How many of those each party has made: the sender and the receiver, or every rank.
    made: Vec<usize>,
}

impl Ledger {
    pub(super) fn new(ranks: usize) -> Self {
        let lanes = BTreeMap::new();
        Self { ranks, lanes }
    }

    /// Enters each rank's request, or none if one differs from what it would meet.
    pub(super) fn enter(
        &mut self,
        requests: impl Iterator<Item = (usize, Request)> + Clone,
    ) -> Result<()> {
        let mut entered = 0;
        let outcome = requests.clone().try_for_each(|(rank, request)| {
            let (lane, party) = self.lane(rank, request);
            match lane.open.get(lane.made[party]) {
                None => lane.open.push_back((rank, request)),
                Some(&(other, theirs)) => {
                    let is_transfer = request.route(rank).is_some();
                    if theirs != request && !(is_transfer && theirs.count == request.count) {
                        return Err(Error::invalid_argument(format!(
                            "rank {rank}'s {request} would meet rank {other}'s {theirs}"
                        )));
                    }
                }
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
        (
            self.lanes.entry(request.route(rank)).or_insert_with(new),
            party,
        )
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
        let (mut ledger, mut history) = (Ledger::new(3), Vec::new());
        let agree = |history: &[(usize, Request)]| {
            let counts = |rank, kind| {
                let own = move |entry: &&(_, Request)| entry.0 == rank && entry.1.kind == kind;
                history.iter().filter(own).map(|entry| entry.1.count)
            };
            (0..9).map(|pair| (pair / 3, pair % 3)).all(|(a, b)| {
                let gathers = counts(a, Kind::AllGather).zip(counts(b, Kind::AllGather));
                let sends = counts(a, Kind::Send(b)).zip(counts(b, Kind::Receive(a)));
                gathers.chain(sends).all(|(x, y)| x == y)
            })
        };
        let mut refused = 0;
        for _ in 0..300 {
            let before = history.len();
            for _ in 0..random.usize(1..4) {
                let peer = random.usize(..3);
                let kind = [Kind::AllGather, Kind::Send(peer), Kind::Receive(peer)];
                let (kind, count) = (kind[random.usize(..3)], random.usize(..5) / 4);
                let format = format_of::<u8>();
                history.push((
                    random.usize(..3),
                    Request {
                        kind,
                        format,
                        count,
                    },
                ));
            }
            let accepted = ledger.enter(history[before..].iter().copied()).is_ok();
            assert_eq!(accepted, agree(&history));
            if !accepted {
                history.truncate(before);
                refused += 1;
            }
        }
        assert!((30..270).contains(&refused));
    }
}
