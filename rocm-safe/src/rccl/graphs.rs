//! Counts the graphs that hold a team's work.
//!
//! Freeing a communicator blocks until HIP has destroyed those graphs, and blocks our allocations
//! meanwhile. So the free must not begin earlier. Our own `Graph` is dropped before HIP destroys its
//! graph, so the count is kept by a HIP user object.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use hip_sys::{hipStreamCaptureStatus, hipUserObjectFlags, hipUserObjectRetainFlags};

use crate::Result;
use crate::hip::foreign::Work;
use crate::runtime::call::call;
use crate::runtime::startup;

#[derive(Debug, Default)]
pub(super) struct Graphs(Arc<()>);

impl Graphs {
    pub(super) fn are_gone(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    /// Counts the graph that `work` is captured in.
    pub(super) fn add(&self, work: &Work<'_>) -> Result<()> {
        unsafe extern "C" fn release(share: *mut c_void) {
            // SAFETY: it is the share made below, and is released once.
            drop(unsafe { Arc::<()>::from_raw(share.cast()) });
        }

        let hip = hip_sys::load().map_err(startup::load_error)?;
        let (mut graph, mut object) = (ptr::null_mut(), ptr::null_mut());
        let (mut status, mut id) = (hipStreamCaptureStatus(0), 0);
        let (mut last, mut count) = (ptr::null(), 0);
        let unsynchronised = hipUserObjectFlags::hipUserObjectNoDestructorSync.0;
        let moved = hipUserObjectRetainFlags::hipGraphUserObjectMove.0;
        // SAFETY: the pointers are to locals, and `work` keeps the capture from ending.
        unsafe {
            call!(hip.hipStreamGetCaptureInfo_v2(
                work.raw_stream(),
                &mut status,
                &mut id,
                &mut graph,
                &mut last,
                &mut count
            ))?;
            let share = Arc::into_raw(Arc::clone(&self.0)).cast_mut().cast();
            call!(hip.hipUserObjectCreate(&mut object, share, Some(release), 1, unsynchronised))
                .inspect_err(|_| release(share))?;
            call!(hip.hipGraphRetainUserObject(graph, object, 1, moved))
                .inspect_err(|_| drop(call!(hip.hipUserObjectRelease(object, 1))))
        }
    }
}
