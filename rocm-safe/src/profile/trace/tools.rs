//! Passes marks and ranges on to AMD's tools, through the process's ROCTx library if it has one.

use std::cell::{Cell, RefCell};
use std::ffi::c_char;
use std::sync::OnceLock;

use rocprofiler_sys::{MissingSymbol, Roctx};

use crate::runtime::{Client, Permit};

pub(super) fn mark(text: &str) {
    // SAFETY: the text is a C string.
    tell_tools(|roctx| with_c_text(text, |text| unsafe { roctx.roctxMarkA(text) }));
}

/// Starts a range that any thread may [`stop`].
pub(super) fn start(text: &str) -> Option<u64> {
    // SAFETY: the text is a C string.
    tell_tools(|roctx| with_c_text(text, |text| unsafe { roctx.roctxRangeStartA(text) }))
}

pub(super) fn stop(id: u64) {
    // SAFETY: the id is only a label to the library.
    tell_tools(|roctx| unsafe { roctx.roctxRangeStop(id) });
}

/// A copy of this thread's part of ROCTx's stack of ranges.
struct Stack {
    /// The ranges' texts, joined, so that a push need not allocate.
    texts: String,
    /// Each range's id and the length of its text, oldest first.
    ranges: Vec<(u64, usize)>,
    last_id: u64,
}

thread_local! {
    static STACK: RefCell<Stack> = const {
        RefCell::new(Stack { texts: String::new(), ranges: Vec::new(), last_id: 0 })
    };
}

/// Returns `None` while the thread ends.
#[inline]
fn with_stack<T>(body: impl FnOnce(&mut Stack) -> Option<T>) -> Option<T> {
    let result = STACK.try_with(|stack| body(&mut *stack.try_borrow_mut().ok()?));
    result.ok().flatten()
}

/// Starts a range on this thread, and returns the id to [`pop`] it by.
pub(super) fn push(text: &str) -> Option<u64> {
    push_only(text)?;
    let id = with_stack(|stack| {
        stack.last_id += 1;
        stack.texts.push_str(text);
        stack.ranges.push((stack.last_id, text.len()));
        Some(stack.last_id)
    });
    Some(id.unwrap_or(0))
}

#[inline]
fn push_only(text: &str) -> Option<i32> {
    // SAFETY: the text is a C string.
    tell_tools(|roctx| with_c_text(text, |text| unsafe { roctx.roctxRangePushA(text) }))
}

/// ROCTx can end only the newest range. To end an older one, this ends the newer ones too, and then
/// starts them again.
pub(super) fn pop(id: u64) {
    let was_older = with_stack(|stack| {
        let Some((_, length)) = stack.ranges.pop_if(|newest| newest.0 == id) else {
            return pop_older(stack, id);
        };
        stack.texts.truncate(stack.texts.len() - length);
        None
    });
    if was_older.is_none() {
        pop_only();
    }
}

#[cold]
fn pop_older(stack: &mut Stack, id: u64) -> Option<()> {
    let at = stack.ranges.iter().rposition(|range| range.0 == id)?;
    stack.ranges[at..].iter().for_each(|_| pop_only());
    let mut start: usize = stack.ranges[..at].iter().map(|range| range.1).sum();
    stack.texts.drain(start..start + stack.ranges.remove(at).1);
    for &(_, length) in &stack.ranges[at..] {
        push_only(&stack.texts[start..start + length]);
        start += length;
    }
    Some(())
}

#[inline]
fn pop_only() {
    // SAFETY: takes no argument.
    tell_tools(|roctx| unsafe { roctx.roctxRangePop() });
}

thread_local!(static IN_OWN_CALL: Cell<bool> = const { Cell::new(false) });

/// Whether this thread is in a ROCTx call from this file. The SDK reports that call too, and it must
/// not be recorded twice.
pub(super) fn is_own_call() -> bool {
    IN_OWN_CALL.get()
}

/// Calls the process's ROCTx, if it has one.
#[inline]
fn tell_tools<T>(call: impl FnOnce(&Roctx) -> Result<T, MissingSymbol>) -> Option<T> {
    /// The library, and whether a profiler provides it.
    static LIBRARY: OnceLock<Option<(&Roctx, bool)>> = OnceLock::new();
    let (roctx, is_profilers) = (*LIBRARY.get_or_init(|| {
        let roctx = Roctx::load().ok()?;
        let file = roctx.library().path().file_name()?.to_string_lossy();
        Some((roctx, !file.starts_with("libroctx64")))
    }))?;
    // A profiler's ROCTx must not be called during exit. libroctx64 may, so it needs no permit.
    let permit = is_profilers.then(|| Permit::new(Client::Sdk));
    let _permit = permit.transpose().ok()?;
    IN_OWN_CALL.set(true);
    let returned = call(roctx);
    IN_OWN_CALL.set(false);
    returned.ok()
}

/// Lends `text` as a C string. A short one needs no allocation.
#[inline]
fn with_c_text<T>(text: &str, body: impl FnOnce(*const c_char) -> T) -> T {
    let mut short = [0_u8; 128];
    if text.len() >= short.len() {
        return body([text, "\0"].concat().as_ptr().cast());
    }
    short[..text.len()].copy_from_slice(text.as_bytes());
    body(short.as_ptr().cast())
}
