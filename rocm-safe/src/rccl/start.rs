//! Starting a team's communicators, within its timeout.

use std::env;
use std::ffi::c_int;
use std::sync::Arc;
use std::time::Duration;

use super::UniqueId;
use super::library::Loaded;
use super::team::{self, CallGuard, Owner, Raw, Team};
use super::watchdog;
use crate::hip::Stream;
use crate::hip::foreign::Inside;
use crate::runtime::call::call;
use crate::runtime::workaround::Workaround;
use crate::{Error, Result};

pub(super) fn check_timeout(timeout: Duration) -> Result<()> {
    match timeout.is_zero() {
        true => Err(Error::invalid_argument(
            "a timeout of zero would fail all work: for none, give Duration::MAX",
        )),
        false => Ok(()),
    }
}

/// In non-blocking mode, RCCL returns while its threads still use the call's arguments.
fn check_calls_block() -> Result<()> {
    match env::var_os("NCCL_COMM_BLOCKING") {
        Some(value) if !value.is_empty() && value != "1" => Err(Error::invalid_state(
            "NCCL_COMM_BLOCKING is set: unset it, as the timeout takes its place",
        )),
        _ => Ok(()),
    }
}

/// Starts a rank on each stream, from `first_rank` on. Without an id, they are all the ranks.
pub(super) fn start(
    streams: &[Stream],
    id: Option<&UniqueId>,
    first_rank: usize,
    rank_count: usize,
    timeout: Duration,
    holders: &Arc<()>,
) -> Result<Owner> {
    check_timeout(timeout)?;
    check_calls_block()?;
    let mut loaded = Err(Error::invalid_argument("a communicator needs a stream"));
    for stream in streams {
        if stream.is_capturing() {
            return Err(Error::invalid_state(
                "a communicator cannot be made in a capture",
            ));
        }
        loaded = Ok(Loaded::for_gpu(stream.device())?);
    }
    let rccl = loaded?;
    let id = match id {
        Some(id) => id.check_made_by(rccl.version).map(|()| id.clone())?,
        None => UniqueId::with(rccl, &Inside::new(streams[0].device())?)?,
    };

    let team = Arc::new(Team::new(
        rccl, streams, first_rank, rank_count, timeout, holders,
    ));
    let (watched, started) = (Arc::clone(&team), Arc::clone(&team));
    team::spawn("rocm-safe-rccl", move || watchdog::run(&watched))?;
    let owner = Owner(team);
    let connected = team::run_abandonable(&[&owner.0], move || connect(&started, &id));
    if let Err(error) = connected {
        owner.0.fail(error);
    }
    owner.0.check().map(|()| owner)
}

fn connect(team: &Team, id: &UniqueId) -> Result<()> {
    let _guard = CallGuard::take(team, 0..team.streams.len())?;
    let inside = Inside::new(team.streams[0].device())?;
    let (table, count) = (team.rccl.table, team.rank_count as c_int);
    // RCCL's threads write here until the group has ended.
    let mut storage = vec![Raw::NONE.0; team.streams.len()];
    let slots = storage.as_mut_ptr();
    let publish = || {
        for (index, member) in team.state.lock().members.iter_mut().enumerate() {
            // SAFETY: there is a slot for each member, and no thread of RCCL's is running.
            member.raw = Raw(unsafe { *slots.add(index) });
        }
        team.change.notify_all();
    };
    // Newer releases can be aborted while they connect, so the watchdog needs the handles first.
    let is_abortable = !team.rccl.has(Workaround::MeetingNeverEnds);
    let start_all = || {
        team.rccl.grouped(|| {
            for (index, stream) in team.streams.iter().enumerate() {
                let _current = Inside::new(stream.device())?;
                let rank = (team.first_rank + index) as c_int;
                // SAFETY: the slot outlives the group, and the rank is less than the count.
                unsafe {
                    call!(table.ncclCommInitRank(slots.add(index), count, id.as_raw(), rank))?
                };
            }
            if is_abortable {
                publish();
            }
            Ok(())
        })
    };
    // `allocating` blocks other threads' frees, so it is not held while waiting for another process.
    let started = match team.rank_count == team.streams.len() {
        true => inside.allocating(start_all),
        false => start_all(),
    };
    if started.is_ok() && !is_abortable {
        publish();
    }
    started
}
