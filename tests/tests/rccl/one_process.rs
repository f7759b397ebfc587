//! The ranks of one process.

use std::fmt::Debug;
use std::os::unix::fs::symlink;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};
use std::{fs, thread};

use bytemuck::Pod;
use rocm_loader::Library;
use rocm_safe::hip::{DeviceBuffer, Graph};
use rocm_safe::rccl::Reduction::{self, Average, Max, Min, Product, Sum};
use rocm_safe::rccl::{self, Communicator, Element, Group, UniqueId};
use rocm_safe::{Result, Version, smi};
use rocm_sim::Tree;

use crate::{LONG, SHORT, fails, streams};

type Buffers<T> = Vec<DeviceBuffer<T>>;

/// A buffer for each rank, of the values that `value` gives for the rank and each place.
fn upload<T: Pod>(
    ranks: &[Communicator],
    len: usize,
    value: impl Fn(usize, usize) -> T,
) -> Buffers<T> {
    let one = |it: &Communicator| {
        let values: Vec<T> = (0..len).map(|place| value(it.rank(), place)).collect();
        it.stream().upload(&values).unwrap()
    };
    ranks.iter().map(one).collect()
}

#[track_caller]
fn assert_holds<T: Pod + PartialEq + Debug>(
    ranks: &[Communicator],
    buffers: &Buffers<T>,
    value: impl Fn(usize, usize) -> T,
) {
    for (it, buffer) in ranks.iter().zip(buffers) {
        it.synchronize().unwrap();
        let expected: Vec<T> = (0..buffer.len())
            .map(|place| value(it.rank(), place))
            .collect();
        assert_eq!(it.stream().download(buffer).unwrap(), expected, "{it:?}");
    }
}

/// One group, with a call or two by each rank on its own buffer.
fn together<'a, T: Pod>(
    ranks: &'a [Communicator],
    buffers: &'a mut Buffers<T>,
    add: impl Fn(&mut Group<'a>, &'a Communicator, &'a mut DeviceBuffer<T>) -> Result<()>,
) -> Result<()> {
    rccl::group(|group| (ranks.iter().zip(buffers)).try_for_each(|(it, own)| add(group, it, own)))
}

/// Each collective, and a ring of sends, against the CPU.
fn every_call(ranks: &[Communicator], len: usize) {
    let n = ranks.len();
    let value = |rank: usize, place: usize| (1000 * rank + place) as i32 - 5;
    let sum = |place| (0..n).map(|rank| value(rank, place)).sum::<i32>();
    let (short, long) = (upload(ranks, len, value), upload(ranks, n * len, value));
    let blank = |len| upload(ranks, len, |_, _| -1);

    let mut out = blank(len);
    together(ranks, &mut out, |g, it, out| {
        g.all_reduce(it, &short[it.rank()], out, Sum)
    })
    .unwrap();
    assert_holds(ranks, &out, |_, place| sum(place));

    let (mut out, root) = (blank(len), n - 1);
    together(ranks, &mut out, |g, it, out| {
        g.reduce(it, &short[it.rank()], Some(out.view_mut()), Sum, root)
    })
    .unwrap();
    assert_holds(
        ranks,
        &out,
        |rank, place| if rank == root { sum(place) } else { -1 },
    );
    together(ranks, &mut out, |g, it, out| g.broadcast(it, out, root)).unwrap();
    assert_holds(ranks, &out, |_, place| sum(place));

    together(ranks, &mut out, |g, it, out| {
        g.reduce_scatter(it, &long[it.rank()], out, Sum)
    })
    .unwrap();
    assert_holds(ranks, &out, |rank, place| sum(rank * len + place));

    together(ranks, &mut out, |g, it, out| {
        g.send(it, &short[it.rank()], (it.rank() + 1) % n)?;
        g.receive(it, out, (it.rank() + n - 1) % n)
    })
    .unwrap();
    assert_holds(ranks, &out, |rank, place| value((rank + n - 1) % n, place));

    let mut out = blank(n * len);
    together(ranks, &mut out, |g, it, out| {
        g.all_gather(it, &short[it.rank()], out)
    })
    .unwrap();
    assert_holds(ranks, &out, |_, place| value(place / len, place % len));
    assert_holds(ranks, &short, value);
}

#[test]
#[cfg_attr(
    not(hardware),
    ignore = "needs RCCL: ROCM_SIM_TREE=trixie or experimental"
)]
fn every_call_gives_what_a_cpu_does_on_any_number_of_gpus() {
    harness::any_gpu().with("rccl").run(|| {
        let streams = streams();
        let ranks = Communicator::for_streams(&streams, LONG).unwrap();
        for len in [7, 0, 1, 3001] {
            every_call(&ranks, len);
        }
        let alone = Communicator::for_streams(&streams[..1], LONG).unwrap();
        every_call(&alone, 5);
    });
}

#[test]
#[ignore = "needs RCCL: ROCM_SIM_TREE=trixie or experimental"]
fn two_gpus_keep_order_refuse_mistakes_and_outlive_failures() {
    harness::on("mi210x2").with("rccl").run(|| {
        let ranks = Communicator::for_streams(&streams(), LONG).unwrap();
        every_type_and_reduction(&ranks);
        mistakes_enqueue_nothing(&ranks);
        other_streams_are_waited_for(&ranks);
        each_rank_may_have_a_thread(&ranks);
        let graphs = a_graph_replays_or_is_refused(&ranks);
        rccls_smi_is_the_only_one();
        a_rank_that_makes_no_call_times_out(&ranks);
        graphs_outlive_an_abort(ranks, graphs);
        an_abort_ends_a_wait();
        aborted_output_cannot_be_read();
        an_unseen_failure_outlives_its_communicator();
        a_send_that_is_never_received_times_out();
        let hasty = Communicator::for_streams(&streams(), Duration::from_nanos(1));
        fails!(hasty, TimedOut, "to connect");
        an_id_of_no_address_is_an_error();
    });
}

fn every_type_and_reduction(ranks: &[Communicator]) {
    fn check<T: Element + PartialEq + Debug>(
        ranks: &[Communicator],
        how: Reduction,
        [a, b, result]: [T; 3],
    ) {
        let mut values = upload(ranks, 3, |rank, _| [a, b][rank]);
        together(ranks, &mut values, |g, it, own| {
            g.all_reduce_in_place(it, own, how)
        })
        .unwrap();
        assert_holds(ranks, &values, |_, _| result);
    }
    check(ranks, Min, [-3i8, 2, -3]);
    check(ranks, Max, [200u8, 2, 200]);
    check(ranks, Sum, [200u8, 100, 44]);
    check(ranks, Min, [-3i32, 2, -3]);
    check(ranks, Max, [u32::MAX, 2, u32::MAX]);
    check(ranks, Min, [-3i64 << 40, 2, -3 << 40]);
    check(ranks, Max, [u64::MAX, 2, u64::MAX]);
    check(ranks, Sum, [1.5, 2.0, 3.5].map(rccl::f16::from_f32));
    check(ranks, Sum, [1.5, 2.0, 3.5].map(rccl::bf16::from_f32));
    check(ranks, Average, [1.0f32, 2.0, 1.5]);
    check(ranks, Product, [1.5f64, -3.0, -4.5]);
    check(ranks, Average, [-7i32, 1, -3]);
    check(ranks, Average, [60_000.0; 3].map(rccl::f16::from_f32));
    // RCCL's mean of 200 and 200 is 72.
    let mut bytes = upload(ranks, 3, |_, _| 200u8);
    let mean = together(ranks, &mut bytes, |g, it, own| {
        g.all_reduce_in_place(it, own, Average)
    });
    fails!(mean, InvalidArgument, "8 bits");
}

fn mistakes_enqueue_nothing(ranks: &[Communicator]) {
    let (x, mut y) = (upload(ranks, 4, |_, _| 1i32), upload(ranks, 4, |_, _| 9i32));
    let (first, short) = (&ranks[0], x[0].slice(..3).unwrap());
    fails!(
        first.all_reduce(short, &mut y[0], Sum),
        InvalidArgument,
        "must hold 3, but holds 4"
    );
    fails!(
        first.all_gather(&x[0], &mut y[0]),
        InvalidArgument,
        "must hold 32, but holds 16"
    );
    fails!(
        first.reduce_scatter(&x[0], &mut y[0], Sum),
        InvalidArgument,
        "source must hold 8"
    );
    fails!(
        first.reduce(&x[0], None, Sum, 0),
        InvalidArgument,
        "must hold 4, but holds 0"
    );
    fails!(
        first.broadcast(&mut y[0], 2),
        InvalidArgument,
        "ranks are 0 to 1"
    );
    fails!(
        first.send(&x[0], usize::MAX),
        InvalidArgument,
        "ranks are 0 to 1"
    );
    fails!(first.send(&x[0], 0), InvalidArgument, "same group");
    fails!(
        first.all_reduce(&x[1], &mut y[0], Sum),
        InvalidArgument,
        "the buffer is on"
    );

    let differing = together(ranks, &mut y, |g, it, own| {
        g.all_reduce_in_place(it, own.slice_mut(it.rank()..)?, Sum)
    });
    fails!(
        differing,
        InvalidArgument,
        "rank 1's all_reduce (Sum) of 3 i32 would meet rank 0's"
    );
    let differing = together(ranks, &mut y, |g, it, own| g.broadcast(it, own, it.rank()));
    fails!(differing, InvalidArgument, "from rank 1 would meet");
    let differing = together(ranks, &mut y, |g, it, own| match it.rank() {
        0 => g.send(it, short, 1),
        _ => g.receive(it, own, 0),
    });
    fails!(
        differing,
        InvalidArgument,
        "receive of 16 bytes from rank 0 would meet"
    );

    let mut z = upload(ranks, 4, |_, _| 9i32);
    let differing = rccl::group(|g| {
        g.all_reduce_in_place(first, &mut z[0], Sum)?;
        (ranks.iter().zip(&mut y)).try_for_each(|(it, own)| g.all_reduce_in_place(it, own, Sum))
    });
    fails!(differing, InvalidArgument, "group their collectives alike");

    let failing = together(ranks, &mut y, |g, it, own| {
        g.reduce(it, short, Some(own.view_mut()), Sum, 1)
    });
    fails!(failing, InvalidArgument, "must hold 3");
    let panicking = catch_unwind(AssertUnwindSafe(|| {
        together(ranks, &mut y, |g, it, own| {
            assert_eq!(it.rank(), 0, "this panic is meant");
            g.all_reduce_in_place(it, own, Sum)
        })
    }));
    assert!(panicking.is_err());
    assert_holds(ranks, &y, |_, _| 9);
    rccl::group(|g| {
        for (it, (y, z)) in ranks.iter().zip(y.iter_mut().zip(&mut z)) {
            g.all_reduce_in_place(it, y, Sum)?;
            g.all_reduce_in_place(it, z, Product)?;
        }
        Ok(())
    })
    .unwrap();
    assert_holds(ranks, &y, |_, _| 18);
    assert_holds(ranks, &z, |_, _| 81);
}

fn other_streams_are_waited_for(ranks: &[Communicator]) {
    let (mut x, mut y) = (upload(ranks, 4, |_, _| 1i32), upload(ranks, 4, |_, _| 0i32));
    let other = ranks[0].stream().device().create_stream().unwrap();
    let fives = other.upload(&[5i32; 4]).unwrap();
    let mut seen = other.upload(&[0i32; 4]).unwrap();
    let hold = harness::sim::hold_next();
    other.copy(&fives, &mut x[0]).unwrap();
    hold.wait_until_caught();
    together(ranks, &mut y, |g, it, own| {
        g.all_reduce(it, &x[it.rank()], own, Sum)
    })
    .unwrap();
    other.copy(&y[0], &mut seen).unwrap();
    thread::sleep(SHORT);
    assert!(!ranks[0].stream().is_complete().unwrap());
    drop(hold);
    drop(x);
    assert_eq!(other.download(&seen).unwrap(), [6; 4]);
    assert_holds(ranks, &y, |_, _| 6);
}

fn each_rank_may_have_a_thread(ranks: &[Communicator]) {
    let mut values = upload(ranks, 2, |rank, _| rank as i32 + 1);
    thread::scope(|scope| {
        for (it, own) in ranks.iter().zip(&mut values) {
            scope.spawn(move || {
                match it.rank() {
                    0 => it.receive(&mut *own, 1).unwrap(),
                    _ => it.send(&*own, 0).unwrap(),
                }
                (0..3).for_each(|_| it.all_reduce_in_place(&mut *own, Sum).unwrap());
            });
        }
    });
    assert_holds(ranks, &values, |_, _| 16);
}

fn a_graph_replays_or_is_refused(ranks: &[Communicator]) -> Vec<Graph> {
    let mut values = upload(ranks, 2, |_, _| 1i32);
    let mut graphs = Vec::new();
    for (it, own) in ranks.iter().zip(&mut values) {
        let graph = (it.stream()).capture(|_| it.all_reduce_in_place(&mut *own, Sum));
        if rccl::version().unwrap() < Version::new(2, 18, 6) {
            fails!(graph, NotSupported, "ROCm 6.3");
            let graph = it.stream().capture(|_| it.send(&*own, 1));
            fails!(graph, NotSupported, "outside the capture first");
            return graphs;
        }
        graphs.push(graph.unwrap());
    }
    assert_holds(ranks, &values, |_, _| 1);
    for _ in 0..3 {
        for (it, graph) in ranks.iter().zip(&mut graphs) {
            // SAFETY: both ranks replay the same call.
            unsafe { graph.launch(it.stream()).unwrap() };
        }
    }
    assert_holds(ranks, &values, |_, _| 8);

    // A captured call does not run, so it cannot stand for a rank's part in a real one.
    let (first, own) = (&ranks[0], &mut values[0]);
    let unused = (first.stream()).capture(|_| first.all_reduce_in_place(own, Sum));
    graphs.push(unused.unwrap());
    let differing = together(ranks, &mut values, |g, it, own| {
        g.all_reduce_in_place(it, own.slice_mut(1 - it.rank()..)?, Sum)
    });
    fails!(differing, InvalidArgument, "would meet");
    graphs
}

/// RCCL frees a communicator only after its graphs, and allocations wait for a free.
fn graphs_outlive_an_abort(ranks: Vec<Communicator>, graphs: Vec<Graph>) {
    let stream = ranks[0].stream().clone();
    ranks[0].abort();
    drop(ranks);
    thread::sleep(SHORT);
    stream.alloc::<u8>(1).unwrap();
    let began = Instant::now();
    drop(graphs);
    // A drop that waited for the free would give up after five seconds.
    assert!(began.elapsed() < Duration::from_secs(5));
    let is_watchdog = |task: fs::DirEntry| {
        fs::read(task.path().join("comm")).is_ok_and(|name| name == b"rocm-safe-rccl\n")
    };
    while (fs::read_dir("/proc/self/task").unwrap().flatten()).any(is_watchdog) {
        assert!(began.elapsed() < LONG, "the communicator is never freed");
        thread::sleep(SHORT / 10);
    }
}

fn rccls_smi_is_the_only_one() {
    assert!(rocm_loader::opened(Library::RocmSmi).is_some());
    assert!(smi::Device::new(1).unwrap().power().is_ok());
}

fn a_rank_that_makes_no_call_times_out(ranks: &[Communicator]) {
    let mut values = upload(ranks, 2, |_, _| 1i32);
    ranks[0].set_timeout(SHORT).unwrap();
    ranks[0].all_reduce_in_place(&mut values[0], Sum).unwrap();
    // Each of these waits for the kernel, which would spin for ever.
    let freed = values.remove(0);
    thread::scope(|scope| {
        scope.spawn(|| drop(ranks[0].stream().begin_capture()));
        drop(freed);
    });
    fails!(ranks[0].synchronize(), TimedOut, "rank 0 of 2 waited 300ms");
    fails!(
        ranks[1].all_reduce_in_place(&mut values[0], Sum),
        TimedOut,
        "rank 0"
    );
}

fn an_abort_ends_a_wait() {
    let ranks = Communicator::for_streams(&streams(), LONG).unwrap();
    let mut values = upload(&ranks, 2, |_, _| 1i32);
    ranks[1].all_reduce_in_place(&mut values[1], Sum).unwrap();
    thread::scope(|scope| {
        let waiter = scope.spawn(|| ranks[1].synchronize());
        thread::sleep(SHORT);
        assert!(!waiter.is_finished());
        ranks[0].abort();
        fails!(waiter.join().unwrap(), InvalidState, "aborted by rank 0");
    });
}

fn aborted_output_cannot_be_read() {
    let ranks = Communicator::for_streams(&streams(), LONG).unwrap();
    let (stream, device) = (ranks[0].stream().clone(), ranks[0].stream().device());
    let [reader, waiter, unrelated] = [(); 3].map(|()| device.create_stream().unwrap());
    let mut values = upload(&ranks, 2, |_, _| 1i32);
    let mut copy = reader.alloc_zeroed::<i32>(2).unwrap();
    let pinned = device.alloc_pinned::<i32>(2).unwrap();
    let mut managed = reader.alloc_managed::<i32>(2).unwrap();
    let apart = unrelated.upload(&[7]).unwrap();

    // Rank 1 never makes its call. All of this is enqueued before anything has failed.
    ranks[0].all_reduce_in_place(&mut values[0], Sum).unwrap();
    let event = stream.record_event().unwrap();
    waiter.wait_event(&event).unwrap();
    reader.copy(&values[0], &mut copy).unwrap();
    let transfer = reader.start_copy_to_host(&copy, pinned).unwrap();
    reader.copy(&copy, &mut managed).unwrap();
    ranks[1].abort();

    let why = "aborted by rank 1";
    fails!(stream.download(&values[0]), InvalidState, why);
    fails!(ranks[0].check(), InvalidState, why);
    fails!(stream.synchronize(), InvalidState, why);
    fails!(stream.is_complete(), InvalidState, why);
    fails!(event.synchronize(), InvalidState, why);
    fails!(event.is_complete(), InvalidState, why);
    fails!(pollster::block_on(event.into_future()), InvalidState, why);
    fails!(waiter.synchronize(), InvalidState, why);
    fails!(reader.download(&copy), InvalidState, why);
    fails!(transfer.wait(), InvalidState, why);
    fails!(managed.host_slice(), InvalidState, why);
    fails!(device.synchronize(), InvalidState, why);
    assert_eq!(unrelated.download(&apart).unwrap(), [7]);
    // The stream that wrote it is gone, and with it the need to wait.
    drop(reader);
    fails!(unrelated.download(&copy), InvalidState, why);

    drop(ranks);
    stream.fill(&mut values[0], 5).unwrap();
    assert_eq!(stream.download(&values[0]).unwrap(), [5; 2]);
}

fn an_unseen_failure_outlives_its_communicator() {
    let streams = streams();
    for is_finished in [true, false] {
        let ranks = Communicator::for_streams(&streams, LONG).unwrap();
        let mut values = upload(&ranks, 2, |_, _| 1i32);
        let calling = &ranks[..1 + usize::from(is_finished)];
        together(calling, &mut values, |g, it, own| {
            g.all_reduce_in_place(it, own, Sum)
        })
        .unwrap();
        if is_finished {
            // An abort spoils nothing that has completed.
            assert_holds(&ranks, &values, |_, _| 2);
        }
        ranks[0].abort();
        drop(ranks);
        assert_eq!(streams[0].download(&values[0]).is_ok(), is_finished);
        streams[0].synchronize().unwrap();
    }
}

fn an_id_of_no_address_is_an_error() {
    let id = UniqueId::from_raw(rccl::sys::ncclUniqueId { internal: [0; 128] });
    // SAFETY: no call is made.
    let joined = unsafe { Communicator::join(&streams()[0], &id, 0, 2, LONG) };
    fails!(joined, Call, "ncclGroupEnd");
}

/// RCCL itself waits for the peer in the first send.
fn a_send_that_is_never_received_times_out() {
    let ranks = Communicator::for_streams(&streams(), LONG).unwrap();
    let values = upload(&ranks, 2, |_, _| 1i32);
    ranks[0].set_timeout(SHORT).unwrap();
    fails!(ranks[0].send(&values[0], 1), TimedOut, "to connect");
}

/// RCCL 2.27 has one compressed bundle, of 359 MB. No build has code for a Radeon 780M.
#[test]
#[ignore = "needs RCCL: ROCM_SIM_TREE=trixie or experimental"]
fn a_gpu_that_rccl_has_no_code_for_is_refused() {
    harness::on("laptop").with("rccl").run(|| {
        let refused = Communicator::for_streams(&streams()[1..], LONG);
        fails!(refused, NotSupported, "Install a build for gfx1103");
    });
}

#[test]
#[ignore = "needs RCCL and amd-smi, from the trees experimental and amd-smi"]
fn rccl_is_refused_beside_amd_smi() {
    // No tree has both, so amd-smi and what only it needs are lent to the other.
    let [from, to] = ["amd-smi", "experimental"].map(|name| Tree::get(name).unwrap().lib_dir());
    let lent = tempfile::tempdir().unwrap();
    for file in from.read_dir().unwrap().map(Result::unwrap) {
        if !to.join(file.file_name()).exists() {
            symlink(file.path(), lent.path().join(file.file_name())).unwrap();
        }
    }
    let setup = harness::on("mi210x2").tree("experimental").with("rccl");
    setup.env("LD_LIBRARY_PATH", lent.path()).run(|| {
        let flags = libc::RTLD_LAZY | libc::RTLD_GLOBAL;
        // SAFETY: the file is AMD's library. Its symbols are global, as a preloaded one's are.
        assert!(!unsafe { libc::dlopen(c"libamd_smi.so".as_ptr(), flags) }.is_null());
        fails!(rccl::version(), InvalidState, "libamd_smi");
    });
}
