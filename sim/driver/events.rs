//! KFD's events, on which host threads sleep until a GPU interrupts.

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use crate::{Errno, lock};

/// The kind of event that stands behind an HSA signal, and has a slot in the event page.
const SIGNAL: u32 = 0;
const SLOTS: u32 = 4096;

static EVENTS: Mutex<BTreeMap<u32, Event>> = Mutex::new(BTreeMap::new());

struct Event {
    auto_reset: bool,
    signalled: bool,
    /// Starts at 1, and increases each time that the event is set.
    age: u64,
    waiters: Vec<Arc<Condvar>>,
}

impl Event {
    fn set(&mut self) {
        self.signalled = !self.auto_reset || self.waiters.is_empty();
        self.age += 1;
        self.waiters.iter().for_each(|waiter| waiter.notify_one());
    }
}

/// `kfd_ioctl_create_event_args`.
#[repr(C)]
pub struct Request {
    page_offset: u64,
    trigger_data: u32,
    kind: u32,
    auto_reset: u32,
    node: u32,
    id: u32,
    slot: u32,
}

/// `kfd_event_data`.
#[repr(C)]
pub struct Awaited {
    /// For a signal event, the age that the waiter last saw, or 0 if the waiter does not track
    /// ages.
    last_age: u64,
    exception: [u64; 4],
    id: u32,
}

pub fn create(request: &mut Request) -> Result<(), Errno> {
    let mut events = lock(&EVENTS);
    let mut ids = if request.kind == SIGNAL {
        1..SLOTS
    } else {
        SLOTS..u32::MAX
    };
    let id = ids
        .find(|id| !events.contains_key(id))
        .ok_or(libc::ENOSPC)?;
    let auto_reset = request.auto_reset != 0;
    events.insert(
        id,
        Event {
            auto_reset,
            signalled: false,
            age: 1,
            waiters: Vec::new(),
        },
    );
    (request.id, request.slot, request.trigger_data) = (id, id, id);
    // With offset 0, HSA would give the signal no mailbox, and so get no interrupts for it. The
    // value is otherwise unused, as HSA allocates the event page itself.
    request.page_offset = u64::from(request.kind == SIGNAL);
    Ok(())
}

pub fn destroy(id: u32) -> Result<(), Errno> {
    lock(&EVENTS).remove(&id).ok_or(libc::EINVAL)?.set();
    Ok(())
}

pub fn set(id: u32) -> Result<(), Errno> {
    lock(&EVENTS).get_mut(&id).ok_or(libc::EINVAL)?.set();
    Ok(())
}

pub fn reset(id: u32) -> Result<(), Errno> {
    lock(&EVENTS).get_mut(&id).ok_or(libc::EINVAL)?.signalled = false;
    Ok(())
}

/// Handles an interrupt from a kernel. It may carry only the low byte of the event's id, so every
/// event that matches is set. A waiter that is woken needlessly checks its signal and sleeps again.
pub fn interrupt(partial_id: u32) {
    let mut events = lock(&EVENTS);
    let candidates = events
        .range_mut(..SLOTS)
        .filter(|(id, _)| **id as u8 == partial_id as u8);
    candidates.for_each(|(_, event)| event.set());
}

/// Waits for one of the events, or for `all` of them. Returns false on a timeout.
pub fn wait(awaited: &mut [Awaited], all: bool, timeout: Duration) -> Result<bool, Errno> {
    let mut events = lock(&EVENTS);
    if awaited.iter().any(|entry| !events.contains_key(&entry.id)) {
        return Err(libc::EINVAL);
    }
    let waiter = Arc::new(Condvar::new());
    // An event has fired once its age differs from the one recorded here.
    let mut ages = Vec::with_capacity(awaited.len());
    for entry in awaited.iter() {
        let event = events.get_mut(&entry.id).ok_or(libc::EINVAL)?;
        ages.push(match entry.last_age {
            _ if event.signalled => 0,
            age if age != 0 && entry.id < SLOTS => age,
            _ => event.age,
        });
        event.signalled &= !event.auto_reset;
        event.waiters.push(Arc::clone(&waiter));
    }
    let pending = |events: &mut BTreeMap<u32, Event>| {
        let mut waits = awaited.iter().zip(&ages);
        let unchanged = |(entry, age): (&Awaited, &u64)| {
            events.get(&entry.id).is_some_and(|event| event.age == *age)
        };
        if all {
            waits.any(unchanged)
        } else {
            waits.all(unchanged)
        }
    };
    let (mut events, wait) = waiter
        .wait_timeout_while(events, timeout, pending)
        .unwrap_or_else(PoisonError::into_inner);
    let mut outcome = Ok(!wait.timed_out());
    for entry in awaited {
        let Some(event) = events.get_mut(&entry.id) else {
            outcome = Err(libc::EIO);
            continue;
        };
        event.waiters.retain(|other| !Arc::ptr_eq(other, &waiter));
        if entry.last_age != 0 && entry.id < SLOTS && !wait.timed_out() {
            entry.last_age = event.age;
        }
    }
    outcome
}
