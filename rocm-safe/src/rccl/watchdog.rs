//! The thread that enforces a team's timeout. Only it aborts or destroys the team's communicators.
//!
//! RCCL's kernels spin until their peers answer, and every free waits for them. So without this
//! thread a dead peer would hang the next drop of any buffer, and the process's exit.

use std::sync::Arc;
use std::time::Instant;
use std::{mem, thread};

use rccl_sys::ncclResult_t;

use super::team::{Member, Raw, Stage, TICK, Team};
use crate::error::Detail;
use crate::hip::foreign::{self, Inside};
use crate::runtime::call::{Callable, call};
use crate::runtime::exit::{PEER_PATIENCE, waiting_for_peer};
use crate::runtime::workaround::Workaround;
use crate::runtime::{delaying_exit, is_exiting};
use crate::{Error, Result};

pub(super) fn run(team: &Arc<Team>) {
    let was_aborted = delaying_exit(|| {
        let Err(error) = watch(team) else {
            return Ok(false);
        };
        let error = team.fail(error);
        if may_have_work(team) {
            team.work.abort(error);
        }
        abort(team).map(|()| true)
    });
    // If this fails, or the process is exiting, the communicators leak.
    let _ = match was_aborted {
        Ok(false) if !is_exiting() => destroy(team),
        Ok(true) if !is_exiting() => free_aborted(team),
        _ => Ok(()),
    };
    team.advance(Stage::Gone);
}

/// Returns once the team has failed, or has no work left and is dropped or its process is exiting.
fn watch(team: &Team) -> Result<()> {
    let mut is_last_round = false;
    loop {
        for member in 0..team.streams.len() {
            inspect(team, member)?;
        }
        let mut state = team.healthy()?;
        let is_idle = |it: &Member| it.pending.is_empty() && it.call_began.is_none();
        let is_idle = state.members.iter().all(is_idle);
        if is_exiting() {
            state.timeout = state.timeout.min(PEER_PATIENCE);
            if is_idle && is_last_round {
                // Nothing would watch a later call.
                state.failure = Some(Error::invalid_state("the process is exiting"));
                return Ok(());
            } else if is_idle {
                // A graph's replay has no event behind it, nor has a call that the exit overtook.
                drop(state);
                (0..team.streams.len()).for_each(|member| team.watch(member));
                is_last_round = true;
                continue;
            }
        } else if is_idle && state.stage == Stage::Dropped {
            return Ok(());
        }
        drop(state.wait(&team.change, Some(TICK)));
    }
}

fn inspect(team: &Team, index: usize) -> Result<()> {
    // Taken first, so that a pause of this thread does not count against the work.
    let now = Instant::now();
    let oldest = || Ok::<_, Error>(team.healthy()?.members[index].pending.front().cloned());
    let mut is_waiting = false;
    while !is_waiting && let Some(event) = oldest()? {
        is_waiting = !event.has_ended()?;
        if !is_waiting {
            let member = &mut team.state.lock().members[index];
            member.pending.pop_front();
            member.progressed = Instant::now();
        }
    }

    let state = team.healthy()?;
    let (member, timeout) = (&state.members[index], state.timeout);
    let rank = team.first_rank + index;
    let is_late = |since| now.saturating_duration_since(since) > timeout;
    let late = match member.call_began {
        Some(began) if is_late(began) => Some("the other ranks to connect"),
        _ if is_waiting && is_late(member.progressed) => Some("its work to end"),
        _ => None,
    };
    if let Some(what) = late {
        return Err(Error::TimedOut(Detail::new(format!(
            "rank {rank} of {} waited {timeout:?} for {what}, and was aborted: a rank has died, \
             is slower than the timeout, or did not make the same call",
            team.rank_count
        ))));
    }
    let (raw, table) = (member.raw, team.rccl.table);
    drop(state);
    if !is_waiting {
        return Ok(());
    }
    let _inside = Inside::new(team.streams[index].device())?;
    let mut status = ncclResult_t::ncclSuccess;
    // SAFETY: only this thread frees the communicator, and RCCL allows this beside other calls.
    unsafe { call!(table.ncclCommGetAsyncError(raw.0, &mut status))? };
    table.judge("ncclCommGetAsyncError", Ok(status))
}

/// Whether an abort could cut work short. The team has failed, so no new call can begin.
fn may_have_work(team: &Team) -> bool {
    let state = team.state.lock();
    let is_unseen = state.was_captured || state.is_in_call();
    let latest = state.members.iter().filter_map(|it| it.pending.back());
    let latest: Vec<_> = latest.cloned().collect();
    drop(state);
    is_unseen || !latest.iter().all(|it| matches!(it.has_ended(), Ok(true)))
}

fn take_communicators(members: &mut [Member]) -> Vec<Raw> {
    let take = |it: &mut Member| mem::replace(&mut it.raw, Raw::NONE);
    let all = members.iter_mut().map(take);
    all.filter(|raw| !raw.0.is_null()).collect()
}

fn destroy(team: &Arc<Team>) -> Result<()> {
    team.advance(Stage::Freeing);
    if team.rccl.has(Workaround::DestroyDropsSends) && team.rank_count > team.streams.len() {
        thread::sleep(5 * TICK);
    }
    let communicators = take_communicators(&mut team.state.lock().members);
    let table = team.rccl.table;
    free(team, move || {
        // SAFETY: their work has ended, and no other thread can reach them.
        (communicators.into_iter())
            .try_for_each(|raw| unsafe { call!(table.ncclCommDestroy(raw.0)) })
    })
}

/// `ncclCommAbort` tells kernels and blocked calls to give up, and then frees the communicator.
/// Inside an RCCL group it frees only at `ncclGroupEnd`, which we call once those calls have returned.
fn abort(team: &Team) -> Result<()> {
    team.advance(Stage::Freeing);
    let (table, device) = (team.rccl.table, team.streams[0].device());
    let frees_at_once = team.rccl.has(Workaround::AbortFreesAtOnce);
    // SAFETY: it takes nothing. A group that is never ended only leaks.
    Inside::new(device).and_then(|_inside| unsafe { call!(table.ncclGroupStart()) })?;
    let mut state = team.state.lock();
    loop {
        let in_call = state.is_in_call();
        let communicators = match in_call && frees_at_once {
            true => Vec::new(),
            false => take_communicators(&mut state.members),
        };
        if !communicators.is_empty() {
            drop(state);
            let _inside = Inside::new(device)?;
            for raw in communicators {
                // SAFETY: no new call can get it, and it is not freed under one that has it.
                let _ = unsafe { call!(table.ncclCommAbort(raw.0)) };
            }
            state = team.state.lock();
        } else if in_call && !is_exiting() {
            state = state.wait(&team.change, Some(TICK));
        } else {
            return Ok(());
        }
    }
}

/// Ends the group that [`abort`] started.
fn free_aborted(team: &Arc<Team>) -> Result<()> {
    let table = team.rccl.table;
    let starter = thread::current().id();
    free(team, move || match thread::current().id() == starter {
        // SAFETY: this thread started the group, and no call is under way.
        true => unsafe { call!(table.ncclGroupEnd()) },
        false => Ok(()),
    })
}

/// Runs `calls` once the team's graphs are destroyed and its GPUs idle. They run on this thread,
/// unless a capture has just begun.
fn free(team: &Arc<Team>, calls: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
    while !team.graphs.are_gone() {
        thread::sleep(TICK);
    }
    (team.streams.iter()).try_for_each(|stream| stream.device().wait_until_idle())?;
    let alive = Arc::clone(team);
    foreign::dispose_when_idle(team.streams[0].device(), move || {
        let _streams = alive;
        waiting_for_peer(calls)
    });
    Ok(())
}
