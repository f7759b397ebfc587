//! Imitates `librocprofiler-sdk-roctx`. Every call is traced. In a release that has the kind
//! `MARKER_CORE_RANGE_API`, each range is also traced from its start to its end.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_int};
use std::sync::Mutex;

use crate::api::*;
use crate::lock;
use crate::tracing::{Event, next_correlation};

/// The operations of each kind, indexed by number.
pub const CALLS: [&CStr; 5] = [
    c"roctxMarkA",
    c"roctxRangePushA",
    c"roctxRangePop",
    c"roctxRangeStartA",
    c"roctxRangeStop",
];
pub const RANGES: [&CStr; 3] = [c"roctxMarkA", c"roctxThreadRangeA", c"roctxProcessRangeA"];
pub const MARK: i32 = 0;

thread_local!(static PUSHED: RefCell<Vec<Event>> = const { RefCell::new(Vec::new()) });
static STARTED: Mutex<BTreeMap<u64, Event>> = Mutex::new(BTreeMap::new());

fn payload(argument: u64, retval: u64) -> rocprofiler_callback_tracing_marker_api_data_t {
    rocprofiler_callback_tracing_marker_api_data_t {
        size: 32,
        args: [argument, 0],
        retval,
    }
}

fn call(operation: i32, argument: u64, retval: u64) {
    let mut event = Event::new("MARKER_CORE_API", operation, next_correlation());
    event.enter(&payload(argument, 0));
    event.returned(&payload(argument, retval));
}

fn open(operation: i32, message: *const c_char) -> Event {
    let mut event = Event::new("MARKER_CORE_RANGE_API", operation, next_correlation());
    event.enter(&payload(message as u64, 0));
    event
}

/// At a range's end the SDK passes the text pointer from its start, which may dangle by then.
fn close(range: Event) {
    range.returned(&payload(c"(freed memory)".as_ptr() as u64, 0));
}

#[unsafe(no_mangle)]
extern "C" fn roctxMarkA(message: *const c_char) {
    call(MARK, message as u64, 0);
    open(MARK, message).returned(&payload(message as u64, 0));
}

#[unsafe(no_mangle)]
extern "C" fn roctxRangePushA(message: *const c_char) -> c_int {
    let range = open(1, message);
    let depth = PUSHED.try_with(|pushed| {
        pushed.borrow_mut().push(range);
        pushed.borrow().len() as c_int - 1
    });
    let depth = depth.unwrap_or(-1);
    call(1, message as u64, depth as u64);
    depth
}

#[unsafe(no_mangle)]
extern "C" fn roctxRangePop() -> c_int {
    let popped = PUSHED.try_with(|pushed| {
        let range = pushed.borrow_mut().pop()?;
        Some((range, pushed.borrow().len() as c_int))
    });
    let (range, depth) = popped.ok().flatten().unzip();
    let depth = depth.unwrap_or(-1);
    call(2, 0, depth as u64);
    range.into_iter().for_each(close);
    depth
}

#[unsafe(no_mangle)]
extern "C" fn roctxRangeStartA(message: *const c_char) -> u64 {
    let (id, range) = (next_correlation(), open(2, message));
    lock(&STARTED).insert(id, range);
    call(3, message as u64, id);
    id
}

#[unsafe(no_mangle)]
extern "C" fn roctxRangeStop(id: u64) {
    call(4, id, 0);
    let range = lock(&STARTED).remove(&id);
    range.into_iter().for_each(close);
}
