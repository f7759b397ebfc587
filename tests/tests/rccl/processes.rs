//! Ranks in two processes, which take each other for other machines.

use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, io};

use harness::exit::{assert_exit_was_whole, leave_output_for_the_exit};
use rocm_safe::hip::{Device, Stream};
use rocm_safe::rccl::{self, Communicator, Reduction::Sum, UniqueId};

use crate::{Killed, LONG, SHORT, fails};

/// RCCL uses sockets between ranks whose values of this differ.
const HOST: &str = "NCCL_HOSTID";

fn join(stream: &Stream, id: &UniqueId, rank: usize) -> Communicator {
    // SAFETY: both ranks call `exchange`, and then rank 1 stops.
    unsafe { Communicator::join(stream, id, rank, 2, LONG) }.unwrap()
}

fn exchange(it: &Communicator) {
    let (stream, rank, other) = (it.stream(), it.rank() as i32, 1 - it.rank());
    let (mut own, mut theirs) = (
        stream.upload(&[rank, 10]).unwrap(),
        stream.alloc::<i32>(2).unwrap(),
    );
    rccl::group(|group| {
        group.send(it, &own, other)?;
        group.receive(it, &mut theirs, other)
    })
    .unwrap();
    it.all_reduce_in_place(&mut own, Sum).unwrap();
    it.synchronize().unwrap();
    assert_eq!(stream.download(&theirs).unwrap(), [1 - rank, 10]);
    assert_eq!(stream.download(&own).unwrap(), [1, 20]);
}

fn second_rank() {
    let stream = Device::new(1).unwrap().create_stream().unwrap();
    let mut ranks = Vec::new();
    let mut bytes = [0; UniqueId::LEN];
    while io::stdin().read_exact(&mut bytes).is_ok() {
        ranks.push(join(&stream, &UniqueId::from_bytes(&bytes).unwrap(), 1));
        ranks.last().map(exchange);
    }
}

#[test]
#[ignore = "needs RCCL: ROCM_SIM_TREE=trixie or experimental"]
fn a_peer_that_is_absent_silent_or_dead_hangs_nothing() {
    let setup = harness::on("mi210x2").with("rccl").env(HOST, "first");
    // Two processes that create rocm_smi's shared lock at the same moment can both wait for ever.
    let setup = setup.env("RSMI_MUTEX_THREAD_ONLY", "1");
    let output = setup.output(|| {
        if env::var(HOST).unwrap() == "second" {
            return second_rank();
        }
        leave_output_for_the_exit();
        let mut again = Command::new(env::current_exe().unwrap());
        again.args(env::args_os().skip(1)).env(HOST, "second");
        let mut peer = Killed(again.stdin(Stdio::piped()).spawn().unwrap());
        let stream = Device::new(0).unwrap().create_stream().unwrap();
        let [silent, dead, dropped, left] = [(); 4].map(|()| {
            let id = UniqueId::new().unwrap();
            peer.0
                .stdin
                .as_mut()
                .unwrap()
                .write_all(&id.to_bytes())
                .unwrap();
            let it = join(&stream, &id, 0);
            exchange(&it);
            it
        });
        let mut values = stream.upload(&[1i32; 2]).unwrap();

        let began = Instant::now();
        // SAFETY: no call is made.
        let alone = unsafe { Communicator::join(&stream, &UniqueId::new().unwrap(), 0, 2, SHORT) };
        fails!(alone, TimedOut, "to connect");
        assert!(began.elapsed() > SHORT);

        silent.set_timeout(SHORT).unwrap();
        silent.all_reduce_in_place(&mut values, Sum).unwrap();
        // A plain wait ends too, and fails.
        fails!(stream.download(&values), TimedOut, "its work to end");
        fails!(silent.check(), TimedOut, "its work to end");
        drop(silent);

        drop(peer);
        // The lost connection shows long before the timeout.
        let waited = dead
            .all_reduce_in_place(&mut values, Sum)
            .and_then(|()| dead.synchronize());
        fails!(waited, Call, "ncclCommGetAsyncError");
        drop((dead, dropped));

        // The process exits under a kernel that waits for the dead peer.
        let _ = left.all_reduce_in_place(&mut values, Sum);
        std::mem::forget((left, values, stream));
    });
    let Some(output) = output else { return };
    assert_exit_was_whole(&output, 0);
}
