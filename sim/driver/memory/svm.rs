//! KFD's shared virtual memory: ranges of the program's own memory, with attributes.
//!
//! The runtime uses it on a node whose GPUs have bit 27 of `capability`. No page ever moves, and a
//! range keeps its attributes when the program unmaps it.

use std::ops::Range;
use std::slice;
use std::sync::{Arc, Mutex};

use super::Buffer;
use crate::{Errno, lock};

const GET: u32 = 1;

const PREFERRED_LOCATION: u32 = 0;
const PREFETCH_LOCATION: u32 = 1;
const ACCESS: u32 = 2;
const NO_ACCESS: u32 = 4;
const SET_FLAGS: u32 = 5;
const CLEAR_FLAGS: u32 = 6;

const NO_LOCATION: u32 = u32::MAX;
/// The host has access, and it is coherent.
const FIRST_FLAGS: u32 = 3;

/// `kfd_ioctl_svm_attribute`. For access, the kind is the answer and the value a GPU.
#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
struct Attribute {
    kind: u32,
    value: u32,
}

/// `kfd_ioctl_svm_args`, which its attributes follow.
#[repr(C)]
pub struct Request {
    start: u64,
    size: u64,
    operation: u32,
    count: u32,
}

type History = Vec<(Range<u64>, Attribute)>;

/// Oldest first.
static HISTORY: Mutex<History> = Mutex::new(Vec::new());

/// # Safety
/// As many attributes follow `request` as it counts.
pub unsafe fn serve(request: *mut Request) -> Result<(), Errno> {
    // SAFETY: the caller's promise.
    let (request, attributes) = unsafe {
        let count = (*request).count as usize;
        let attributes = slice::from_raw_parts_mut(request.add(1).cast(), count);
        (&*request, attributes)
    };
    Buffer::of_program(request.start as usize, request.size)?;
    let range = request.start..request.start + request.size;
    let mut history = lock(&HISTORY);
    for attribute in attributes {
        if request.operation == GET {
            *attribute = answer(&history, range.start, *attribute);
        } else {
            let entry = (range.clone(), *attribute);
            history.retain(|older| *older != entry);
            history.push(entry);
        }
    }
    Ok(())
}

fn last_access(history: &History, address: u64, gpu_id: u32) -> Option<&(Range<u64>, Attribute)> {
    history.iter().rfind(|(range, Attribute { kind, value })| {
        range.contains(&address) && (ACCESS..=NO_ACCESS).contains(kind) && *value == gpu_id
    })
}

/// A range is taken to be like its first page.
fn answer(history: &History, address: u64, mut asked: Attribute) -> Attribute {
    let mut given = (history.iter())
        .filter(|(range, _)| range.contains(&address))
        .map(|(_, attribute)| attribute);
    match asked.kind {
        PREFERRED_LOCATION | PREFETCH_LOCATION => {
            let last = given.rfind(|it| it.kind == asked.kind);
            asked.value = last.map_or(NO_LOCATION, |it| it.value);
        }
        ACCESS..=NO_ACCESS => {
            let last = last_access(history, address, asked.value);
            asked.kind = last.map_or(NO_ACCESS, |(_, it)| it.kind);
        }
        SET_FLAGS | CLEAR_FLAGS => {
            let flags = given.fold(FIRST_FLAGS, |flags, it| match it.kind {
                SET_FLAGS => flags | it.value,
                CLEAR_FLAGS => flags & !it.value,
                _ => flags,
            });
            asked.value = if asked.kind == SET_FLAGS {
                flags
            } else {
                !flags
            };
        }
        _ => {}
    }
    asked
}

/// The range around `address`, if this GPU has access to it.
pub fn accessible(gpu_id: u32, address: u64) -> Option<Arc<Buffer>> {
    let (range, access) = last_access(&lock(&HISTORY), address, gpu_id)?.clone();
    let buffer = Buffer::of_program(range.start as usize, range.end - range.start).ok()?;
    (access.kind != NO_ACCESS).then(|| Arc::new(buffer))
}
