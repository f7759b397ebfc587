//! One call by one rank, with its element type erased.

use std::ffi::{c_int, c_void};
use std::fmt;

use hip_sys::hipStream_t;
use rccl_sys::{Rccl, ncclComm_t};

use super::element::{Format, Reduction};
use crate::Result;
use crate::runtime::call::call;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    AllReduce(Reduction),
    Reduce(Reduction, usize),
    ReduceScatter(Reduction),
    Broadcast(usize),
    AllGather,
    Send(usize),
    Receive(usize),
}

/// A call without its buffers. Ranks in it are less than the number of ranks, which fits an `int`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Request {
    pub(super) kind: Kind,
    pub(super) format: Format,
    /// The number of elements in the shorter buffer.
    pub(super) count: usize,
}

impl Request {
    /// The sending and the receiving rank, if `rank` makes this request and it is no collective.
    pub(super) fn route(self, rank: usize) -> Option<(usize, usize)> {
        match self.kind {
            Kind::Send(peer) => Some((rank, peer)),
            Kind::Receive(peer) => Some((peer, rank)),
            _ => None,
        }
    }

    /// # Safety
    /// The communicator is alive and in no other thread's call. The buffers have the lengths that
    /// this request implies, and stay valid until the stream has done the work.
    pub(super) unsafe fn make(
        self,
        rccl: &Rccl,
        comm: ncclComm_t,
        stream: hipStream_t,
        (from, to): (*const c_void, *mut c_void),
    ) -> Result<()> {
        let (count, format) = (self.count, self.format.raw);
        // SAFETY: the caller's promise.
        unsafe {
            match self.kind {
                Kind::AllReduce(how) => {
                    call!(rccl.ncclAllReduce(from, to, count, format, how.raw(), comm, stream))
                }
                Kind::Reduce(how, root) => {
                    let (how, root) = (how.raw(), root as c_int);
                    call!(rccl.ncclReduce(from, to, count, format, how, root, comm, stream))
                }
                Kind::ReduceScatter(how) => {
                    call!(rccl.ncclReduceScatter(from, to, count, format, how.raw(), comm, stream))
                }
                Kind::Broadcast(root) => {
                    call!(rccl.ncclBroadcast(from, to, count, format, root as c_int, comm, stream))
                }
                Kind::AllGather => call!(rccl.ncclAllGather(from, to, count, format, comm, stream)),
                Kind::Send(peer) => {
                    call!(rccl.ncclSend(from, count, format, peer as c_int, comm, stream))
                }
                Kind::Receive(peer) => {
                    call!(rccl.ncclRecv(to, count, format, peer as c_int, comm, stream))
                }
            }
        }
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (n, name) = (self.count, self.format.name);
        match self.kind {
            Kind::AllReduce(how) => write!(f, "all_reduce ({how:?}) of {n} {name}"),
            Kind::Reduce(how, root) => write!(f, "reduce ({how:?}) of {n} {name} to rank {root}"),
            Kind::ReduceScatter(how) => write!(f, "reduce_scatter ({how:?}) to {n} {name} each"),
            Kind::Broadcast(root) => write!(f, "broadcast of {n} bytes from rank {root}"),
            Kind::AllGather => write!(f, "all_gather of {n} bytes each"),
            Kind::Send(peer) => write!(f, "send of {n} bytes to rank {peer}"),
            Kind::Receive(peer) => write!(f, "receive of {n} bytes from rank {peer}"),
        }
    }
}
