//! A *team* is the ranks that one call created in this process, and each of them is a *member*. They
//! share a watchdog thread, and are aborted or destroyed together.

use std::collections::{BTreeSet, VecDeque};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Condvar};
use std::time::{Duration, Instant};
use std::{ptr, thread};

use rccl_sys::ncclComm_t;

use super::graphs::Graphs;
use super::ledger::Ledger;
use super::library::Loaded;
use crate::hip::foreign::Abortable;
use crate::hip::{Event, Stream};
use crate::runtime::{Guard, Lock, Rank};
use crate::{Error, Result};

/// How often the watchdog polls.
pub(super) const TICK: Duration = Duration::from_millis(50);
/// How long a drop waits for RCCL to free a communicator, which can wait for other processes.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(super) struct Team {
    pub(super) rccl: Loaded,
    /// One for each member. `Workaround::EventFollowsStream`: RCCL keeps an event of each.
    pub(super) streams: Vec<Stream>,
    /// The rank of the first member. The others follow it.
    pub(super) first_rank: usize,
    pub(super) rank_count: usize,
    pub(super) graphs: Graphs,
    /// Makes waits on streams fail if the work is aborted.
    pub(super) work: Arc<Abortable>,
    /// No library is called while it is locked.
    pub(super) state: Lock<State>,
    pub(super) change: Condvar,
}

#[derive(Debug)]
pub(super) struct State {
    pub(super) timeout: Duration,
    pub(super) members: Vec<Member>,
    /// `None` unless all ranks are in this process.
    pub(super) ledger: Option<Ledger>,
    /// Set before RCCL is told to abort, so whoever sees work end early sees this too.
    pub(super) failure: Option<Error>,
    pub(super) stage: Stage,
    /// Whether graphs may run work that we do not see.
    pub(super) was_captured: bool,
    /// The threads that wait to make a call.
    waiters: usize,
}

impl State {
    /// Whether any member is inside an RCCL call.
    pub(super) fn is_in_call(&self) -> bool {
        self.members.iter().any(|it| it.call_began.is_some())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    InUse,
    /// The user has dropped every rank, but work may still be running.
    Dropped,
    Freeing,
    Gone,
}

#[derive(Debug)]
pub(super) struct Member {
    /// Null until the communicator is created, and after the watchdog has taken it to abort or
    /// destroy it.
    pub(super) raw: Raw,
    /// When the RCCL call in progress began, if there is one. RCCL allows one at a time.
    pub(super) call_began: Option<Instant>,
    /// An event after each call whose work has not been seen to end.
    pub(super) pending: VecDeque<Event>,
    /// Since when the oldest pending event has been waited for.
    pub(super) progressed: Instant,
    /// The senders and receivers between which RCCL has connected.
    pub(super) routes: BTreeSet<(usize, usize)>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Raw(pub(super) ncclComm_t);

// SAFETY: RCCL lets any thread use a communicator.
unsafe impl Send for Raw {}

impl Raw {
    pub(super) const NONE: Self = Self(ptr::null_mut());
}

impl Team {
    pub(super) fn new(
        rccl: Loaded,
        streams: &[Stream],
        first_rank: usize,
        rank_count: usize,
        timeout: Duration,
        holders: &Arc<()>,
    ) -> Self {
        let member = |_| Member {
            raw: Raw::NONE,
            call_began: None,
            pending: VecDeque::new(),
            progressed: Instant::now(),
            routes: BTreeSet::new(),
        };
        let state = State {
            timeout,
            members: streams.iter().map(member).collect(),
            ledger: (streams.len() == rank_count).then(|| Ledger::new(rank_count)),
            failure: None,
            stage: Stage::InUse,
            was_captured: false,
            waiters: 0,
        };
        Self {
            rccl,
            streams: streams.to_vec(),
            first_rank,
            rank_count,
            graphs: Graphs::default(),
            work: Abortable::new(holders),
            state: Lock::new(Rank::Communicator, state),
            change: Condvar::new(),
        }
    }

    /// The state, unless the team has failed.
    pub(super) fn healthy(&self) -> Result<Guard<'_, State>> {
        // After a fork, a thread that is gone may hold the lock.
        crate::runtime::check_not_forked()?;
        let state = self.state.lock();
        state.failure.clone().map_or(Ok(state), Err)
    }

    /// As [`Team::healthy`], for a caller that returns the error to the user. It records that the
    /// user has seen the error.
    pub(super) fn check(&self) -> Result<()> {
        (self.healthy().map(drop)).inspect_err(|_| self.work.mark_reported())
    }

    /// Has the watchdog abort the team. Returns the team's first error, which may not be this one.
    pub(super) fn fail(&self, error: Error) -> Error {
        let first = self.state.lock().failure.get_or_insert(error).clone();
        self.change.notify_all();
        first
    }

    pub(super) fn advance(&self, stage: Stage) {
        let mut state = self.state.lock();
        state.stage = state.stage.max(stage);
        self.change.notify_all();
    }

    /// Applies the timeout to the work that is on a member's stream now.
    pub(super) fn watch(&self, member: usize) {
        // This fails only if a capture has begun, which waited for the work, or if HIP is broken.
        let flags = crate::hip::EventFlags::DISABLE_TIMING;
        let Ok(event) = self.streams[member].record_event_with(flags) else {
            return;
        };
        let member = &mut self.state.lock().members[member];
        if member.pending.is_empty() {
            member.progressed = Instant::now();
        }
        member.pending.push_back(event);
    }
}

/// Held around an RCCL call, for exclusive use of some members' communicators. While it is held,
/// the timeout applies and they are not freed.
pub(super) struct CallGuard<'a> {
    pub(super) team: &'a Team,
    pub(super) members: Vec<(usize, Raw)>,
}

impl<'a> CallGuard<'a> {
    pub(super) fn take(team: &'a Team, members: impl Iterator<Item = usize>) -> Result<Self> {
        let mut members: Vec<_> = members.map(|member| (member, Raw::NONE)).collect();
        let mut state = team.healthy()?;
        while (members.iter()).any(|&(member, _)| state.members[member].call_began.is_some()) {
            state.waiters += 1;
            state = state.wait(&team.change, None);
            state.waiters -= 1;
            state.failure.clone().map_or(Ok(()), Err)?;
        }
        let now = Instant::now();
        for (member, raw) in &mut members {
            state.members[*member].call_began = Some(now);
            *raw = state.members[*member].raw;
        }
        Ok(Self { team, members })
    }
}

impl Drop for CallGuard<'_> {
    fn drop(&mut self) {
        let mut state = self.team.state.lock();
        for &(member, _) in &self.members {
            state.members[member].call_began = None;
        }
        // Waking the watchdog would cost each call a switch of threads.
        if state.waiters > 0 || state.failure.is_some() {
            self.team.change.notify_all();
        }
    }
}

/// Shared by the user's `Communicator`s and by the graphs that captured their calls. Dropping it
/// has the watchdog destroy the team.
#[derive(Debug)]
pub(super) struct Owner(pub(super) Arc<Team>);

impl Drop for Owner {
    fn drop(&mut self) {
        if crate::runtime::is_forked() {
            return;
        }
        let team = &*self.0;
        team.advance(Stage::Dropped);
        let (mut state, mut since) = (team.state.lock(), Instant::now());
        // A call that is still in progress is on an abandoned thread, and may never return.
        let is_stuck = State::is_in_call;
        while crate::runtime::may_wait() && state.stage != Stage::Gone && since.elapsed() < PATIENCE
        {
            if state.stage == Stage::Dropped {
                // The timeout bounds this stage.
                since = Instant::now();
            } else if !team.graphs.are_gone() || is_stuck(&state) && since.elapsed() > 10 * TICK {
                // If a graph is left, this drop is running inside that graph's, and must not wait for it.
                return;
            }
            state = state.wait(&team.change, Some(TICK));
        }
    }
}

/// Runs `calls`, which may never return, on a thread that is left behind if one of `teams` fails.
pub(super) fn run_abandonable<R: Send + 'static>(
    teams: &[&Team],
    calls: impl FnOnce() -> Result<R> + Send + 'static,
) -> Result<R> {
    let (sender, receiver) = mpsc::channel();
    spawn("rocm-safe-meet", move || drop(sender.send(calls())))?;
    loop {
        match receiver.recv_timeout(TICK) {
            Ok(result) => return result,
            Err(RecvTimeoutError::Timeout) => {
                teams.iter().try_for_each(|team| team.healthy().map(drop))?;
            }
            Err(RecvTimeoutError::Disconnected) => {
                return Err(Error::invalid_state(
                    "the thread that called RCCL has ended",
                ));
            }
        }
    }
}

pub(super) fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<()> {
    // RCCL keeps large structs on the stack, and expects the 8 MiB that C's threads have.
    let builder = thread::Builder::new().name(name.into()).stack_size(8 << 20);
    let spawned = builder.spawn(body).map(drop);
    spawned.map_err(|cause| Error::io("cannot start a thread for RCCL", cause))
}
