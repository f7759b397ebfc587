//! Passes a group's calls to RCCL. None of the user's code runs while RCCL's group is open.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use super::request::{Kind, Request};
use super::team::{self, CallGuard, Owner, Team};
use crate::error::Reason;
use crate::hip::foreign::{Inside, Work};
use crate::hip::{DeviceBuffer, DeviceView, DeviceViewMut, Stream};
use crate::runtime::Place;
use crate::runtime::workaround::Workaround;
use crate::{Error, Result};

/// A request whose buffers have been checked against it.
#[derive(Debug)]
pub(super) struct Call<'a> {
    pub(super) owner: &'a Arc<Owner>,
    pub(super) member: usize,
    pub(super) request: Request,
    /// `None` for a call in place.
    pub(super) source: Option<DeviceView<'a, u8>>,
    pub(super) destination: Option<DeviceViewMut<'a, u8>>,
}

impl<'a> Call<'a> {
    fn team(&self) -> &'a Team {
        &self.owner.0
    }

    fn stream(&self) -> &'a Stream {
        &self.team().streams[self.member]
    }

    fn rank(&self) -> usize {
        self.team().first_rank + self.member
    }

    fn route(&self) -> Option<(usize, usize)> {
        (self.request.route(self.rank())).filter(|_| self.request.count > 0)
    }

    /// Whether this is the first transfer with a peer, on a release whose wait for the connection
    /// cannot be aborted.
    fn may_block_for_ever(&self) -> Result<bool> {
        let (team, route) = (self.team(), self.route());
        let route = route.filter(|(from, to)| from != to);
        match route.filter(|_| team.rccl.has(Workaround::MeetingNeverEnds)) {
            Some(route) => Ok(!team.healthy()?.members[self.member].routes.contains(&route)),
            None => Ok(false),
        }
    }
}

pub(super) fn enqueue(calls: &mut [Call<'_>]) -> Result<()> {
    let result = submit(calls);
    // A team that has failed reports the error that aborted it.
    if result.is_err() {
        teams(calls).into_iter().try_for_each(Team::check)?;
    }
    result
}

fn submit(calls: &mut [Call<'_>]) -> Result<()> {
    let Some(first) = calls.first() else {
        return Ok(());
    };
    // A forked child or a stream callback must fail here, before any lock is taken.
    drop(Inside::new(first.stream().device())?);
    check_sends_to_self(calls)?;
    let mut may_block = false;
    for call in &*calls {
        may_block |= call.may_block_for_ever()?;
    }
    if !may_block {
        return directly(calls);
    }
    match calls.iter().find(|call| call.stream().is_capturing()) {
        None => through_copies(calls),
        Some(call) => Err(Error::not_supported(
            "capturing the first send or receive with a peer",
            Reason::LibraryVersion,
            format!(
                "RCCL {} could wait for ever to connect. Make one outside the capture first",
                call.team().rccl.version
            ),
        )),
    }
}

/// RCCL turns a rank's send to itself and its receive into one copy, without comparing their lengths.
fn check_sends_to_self(calls: &[Call<'_>]) -> Result<()> {
    let is_to_self = |call: &&Call<'_>| call.route().is_some_and(|(from, to)| from == to);
    for call in calls.iter().filter(is_to_self) {
        let counts = |kind| {
            let own = calls.iter().filter(move |it| it.request.kind == kind);
            let own = own.filter(|it| ptr::eq(it.stream(), call.stream()));
            own.map(|it| it.request.count)
        };
        let rank = call.rank();
        if !counts(Kind::Send(rank)).eq(counts(Kind::Receive(rank))) {
            return Err(Error::invalid_argument(format!(
                "rank {rank}'s send to itself needs a receive of that length in the same group"
            )));
        }
    }
    Ok(())
}

/// The calls' teams, sorted so that all threads lock them in one order and cannot deadlock.
fn teams<'a>(calls: &[Call<'a>]) -> Vec<&'a Team> {
    let mut teams: Vec<_> = calls.iter().map(Call::team).collect();
    teams.sort_by_key(|&team| ptr::from_ref(team));
    teams.dedup_by_key(|team| ptr::from_ref(*team));
    teams
}

fn directly(calls: &mut [Call<'_>]) -> Result<()> {
    let mut guards = Vec::new();
    for team in teams(calls) {
        let streams = team.streams.iter().enumerate();
        let used = streams.filter(|(_, it)| calls.iter().any(|call| ptr::eq(call.stream(), *it)));
        guards.push(CallGuard::take(team, used.map(|(member, _)| member))?);
    }

    let mut works = Works::begin(calls)?;
    let mut addresses = Vec::with_capacity(calls.len());
    for call in &mut *calls {
        addresses.push(works.declare(call)?);
    }
    let is_captured = works.0.iter().any(|(_, work)| work.is_captured());
    let fail = |guards: &[CallGuard<'_>], mut error: Error| {
        for guard in guards {
            error = guard.team.fail(error);
        }
        error
    };
    for (place, guard) in guards.iter().enumerate() {
        // Other ranks may already have matched the earlier teams' entries, so those teams must fail.
        record(guard.team, calls, is_captured).map_err(|error| fail(&guards[..place], error))?;
    }

    let rccl = guards[0].team.rccl;
    let made = rccl.grouped(|| {
        for guard in &guards {
            for (call, &addresses) in calls.iter().zip(&addresses) {
                let is_its =
                    |it: &&(usize, _)| it.0 == call.member && ptr::eq(guard.team, call.team());
                if let Some((_, raw)) = guard.members.iter().find(is_its)
                    && call.request.count > 0
                {
                    let stream = works.of(call.stream()).raw_stream();
                    // SAFETY: the guard keeps the communicator, `Group` has checked the lengths, and
                    // the buffers are declared on the stream, so that their drops wait for it. The
                    // ledger, or the caller of `join`, vouches for the other ranks' calls.
                    unsafe { call.request.make(rccl.table, raw.0, stream, addresses)? };
                }
            }
        }
        Ok(())
    });
    drop(works);
    made.map_err(|error| fail(&guards, error))?;
    for guard in guards.iter().filter(|_| !is_captured) {
        (guard.members.iter()).for_each(|&(member, _)| guard.team.watch(member));
    }
    (guards.iter()).try_for_each(|guard| guard.team.healthy().map(drop))
}

/// Records a team's calls in its [`Ledger`](super::ledger::Ledger), or fails if they do not match
/// those of its other ranks.
fn record(team: &Team, calls: &[Call<'_>], is_captured: bool) -> Result<()> {
    let own = calls.iter().filter(|call| ptr::eq(call.team(), team));
    let mut state = team.healthy()?;
    // A captured call does not run now, and may never.
    if !is_captured && let Some(ledger) = &mut state.ledger {
        ledger.enter(own.clone().map(|call| (call.rank(), call.request)))?;
    }
    state.was_captured |= is_captured;
    own.for_each(|call| state.members[call.member].routes.extend(call.route()));
    Ok(())
}

/// A [`Work`] for each of a group's streams.
struct Works<'a>(Vec<(&'a Stream, Work<'a>)>);

impl<'a> Works<'a> {
    fn begin(calls: &[Call<'a>]) -> Result<Self> {
        let mut works = Self(Vec::new());
        for call in calls {
            let (stream, rccl) = (call.stream(), call.team().rccl);
            if works.0.iter().any(|(known, _)| *known == stream) {
                continue;
            }
            // A capture serializes its streams, so ranks in one capture would deadlock.
            let work = match calls.iter().all(|other| other.stream() == stream) {
                true => Work::begin(stream, "a communicator", stream.device())?,
                false => Work::begin_live(stream, "a group of several streams", stream.device())?,
            };
            // RCCL's calls wait for other threads, so they cannot take the lock that old HIPs need
            // between a launch and a graph.
            if work.is_captured()
                && (rccl.has(Workaround::IgnoresCapture) || work.graphs_share_arguments())
            {
                let what = "capturing RCCL's work";
                let why = "this release would replay it wrongly; use ROCm 6.3 or later";
                return Err(Error::not_supported(what, Reason::LibraryVersion, why));
            }
            works.0.push((stream, work));
        }
        Ok(works)
    }

    fn of(&mut self, stream: &Stream) -> &mut Work<'a> {
        let place = self.0.iter().position(|(known, _)| *known == stream);
        &mut self.0[place.unwrap_or(0)].1
    }

    /// Orders the call after other work on its buffers, and gives their addresses.
    fn declare(&mut self, call: &mut Call<'_>) -> Result<(*const c_void, *mut c_void)> {
        let work = self.of(call.stream());
        if work.is_captured() {
            work.keep(call.owner.clone());
            call.team().graphs.add(work)?;
        }
        let to = match &mut call.destination {
            Some(view) => work.writes(view)?,
            None => ptr::null_mut(),
        };
        let from = call
            .source
            .map_or(Ok(to.cast_const()), |view| work.reads(view))?;
        work.belongs_to(&call.team().work)?;
        Ok((from.cast(), to.cast()))
    }
}

impl Drop for Works<'_> {
    fn drop(&mut self) {
        // Last first, as each restores the GPU that was current before it.
        while self.0.pop().is_some() {}
    }
}

/// A call with buffers of its own.
struct Copied {
    owner: Arc<Owner>,
    member: usize,
    request: Request,
    source: Option<DeviceBuffer<u8>>,
    destination: Option<DeviceBuffer<u8>>,
}

/// `Workaround::MeetingNeverEnds`: makes the calls on a thread that can be abandoned. It gets copies
/// of the buffers, because it would still write to them if the peer connected after the timeout.
fn through_copies(calls: &mut [Call<'_>]) -> Result<()> {
    let teams = teams(calls);
    // Freeing the copies would wait for the work.
    Place::without_waiting(|| {
        let mut copies = Vec::new();
        for call in &*calls {
            let copy = |view: DeviceView<'_, u8>| {
                // Refuses what the GPU cannot reach, as every later call will.
                view.device_ptr(call.stream())?;
                let mut buffer = call.stream().alloc(view.len())?;
                call.stream().copy(view, &mut buffer).map(|()| buffer)
            };
            let destination = call.destination.as_ref().map(|it| it.view());
            copies.push(Copied {
                owner: Arc::clone(call.owner),
                member: call.member,
                request: call.request,
                source: call.source.map(copy).transpose()?,
                destination: destination.map(copy).transpose()?,
            });
        }
        let copies = team::run_abandonable(&teams, move || {
            Place::without_waiting(move || {
                let calls = copies.iter_mut().map(|it| Call {
                    owner: &it.owner,
                    member: it.member,
                    request: it.request,
                    source: it.source.as_ref().map(DeviceBuffer::view),
                    destination: it.destination.as_mut().map(DeviceBuffer::view_mut),
                });
                directly(&mut calls.collect::<Vec<_>>())?;
                Ok(copies)
            })
        })?;
        for (call, copied) in calls.iter_mut().zip(&copies) {
            let stream = call.stream();
            if let (Some(from), Some(to)) = (&copied.destination, &mut call.destination) {
                stream.copy(from, to)?;
            }
        }
        Ok(())
    })
}
