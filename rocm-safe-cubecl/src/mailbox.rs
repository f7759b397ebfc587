//! Hands a tensor from one GPU's server thread to another's.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, PoisonError};

use cubecl_common::device::DeviceId;
use cubecl_common::stream_id::StreamId;
use rocm_safe::hip::DeviceBuffer;

use crate::error::Result;

/// The source, the destination, and the program's thread that asked for the copy. CubeCL keeps the
/// order of one thread's requests, but two threads' can reach the two servers in different orders.
type Route = (DeviceId, DeviceId, StreamId);
type Parcel = Result<DeviceBuffer<u8>>;

static PARCELS: Mutex<VecDeque<(Route, Parcel)>> = Mutex::new(VecDeque::new());
static ARRIVAL: Condvar = Condvar::new();

pub(crate) fn post(from: DeviceId, to: DeviceId, parcel: Parcel) {
    let mut parcels = PARCELS.lock().unwrap_or_else(PoisonError::into_inner);
    parcels.push_back(((from, to, StreamId::current()), parcel));
    ARRIVAL.notify_all();
}

/// Waits for the other server to enqueue its copy, but not for its GPU.
pub(crate) fn collect(from: DeviceId, to: DeviceId) -> Parcel {
    let route = (from, to, StreamId::current());
    let mut parcels = PARCELS.lock().unwrap_or_else(PoisonError::into_inner);
    loop {
        let index = parcels.iter().position(|parcel| parcel.0 == route);
        if let Some((_, parcel)) = index.and_then(|index| parcels.remove(index)) {
            return parcel;
        }
        parcels = ARRIVAL
            .wait(parcels)
            .unwrap_or_else(PoisonError::into_inner);
    }
}
