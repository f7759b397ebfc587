//! What needs no RCCL.

use std::time::Duration;

use rccl_sys::ncclUniqueId;
use rocm_safe::rccl::{self, Communicator, Group, UniqueId};

use crate::{LONG, fails, streams};

static_assertions::assert_impl_all!(Communicator: Send, Sync);
static_assertions::assert_not_impl_any!(Group<'_>: Default, Clone);

fn some_id() -> UniqueId {
    let internal = std::array::from_fn(|place| if place < 2 { 0 } else { place as _ });
    UniqueId::from_raw(ncclUniqueId { internal })
}

#[test]
fn damage_to_an_id_is_an_error() {
    let bytes = some_id().to_bytes();
    assert_eq!(UniqueId::from_bytes(&bytes).unwrap(), some_id());
    for bit in 0..bytes.len() * 8 {
        let mut damaged = bytes;
        damaged[bit / 8] ^= 1 << (bit % 8);
        fails!(UniqueId::from_bytes(&damaged), Parse, "damaged");
    }
    fails!(UniqueId::from_bytes(&[0; UniqueId::LEN]), Parse, "damaged");
    fails!(UniqueId::from_bytes(&[]), Parse, "144 bytes, not 0");
    fails!(UniqueId::from_bytes(&bytes[..128]), Parse, "from_raw");
    let line = [&bytes[..], b"\r\n"].concat();
    fails!(UniqueId::from_bytes(&line), Parse, "not 146");
}

#[test]
fn without_the_library_the_error_says_what_to_install() {
    harness::on("mi210x2").run(|| {
        let streams = streams();
        let remedy = "librccl";
        fails!(rccl::version(), LibraryNotFound, remedy);
        fails!(UniqueId::new(), LibraryNotFound, "nstall");
        fails!(
            Communicator::for_streams(&streams, LONG),
            LibraryNotFound,
            remedy
        );

        fails!(
            Communicator::for_streams(&[], LONG),
            InvalidArgument,
            "needs a stream"
        );
        fails!(
            Communicator::for_streams(&streams, Duration::ZERO),
            InvalidArgument,
            "Duration::MAX"
        );
        let twice = [streams[0].clone(), streams[0].clone()];
        fails!(
            Communicator::for_streams(&twice, LONG),
            InvalidArgument,
            "only one rank"
        );
        for (rank, count) in [(2, 2), (0, 0), (0, usize::MAX)] {
            // SAFETY: no call is made.
            let joined = unsafe { Communicator::join(&streams[0], &some_id(), rank, count, LONG) };
            fails!(joined, InvalidArgument, "there is no rank");
        }
        assert_eq!(rccl::group(|_| Ok(7)).unwrap(), 7);
    });
}

#[test]
fn calls_that_would_not_block_are_refused() {
    let setup = harness::on("mi210x2").env("NCCL_COMM_BLOCKING", "0");
    setup.run(|| {
        let started = Communicator::for_streams(&streams(), LONG);
        fails!(started, InvalidState, "unset it");
    });
}
