//! A server's load: a stream for each request, over shared weights.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::{Context, Waker};
use std::time::{Duration, Instant};
use std::{fs, thread};

use harness::exit::{assert_exit_was_whole, leave_output_for_the_exit};
use harness::sim;
use rocm_safe::Result;
use rocm_safe::hip::{Device, DeviceBuffer, Function};

use crate::support::*;

struct Model {
    device: Device,
    mix: Function,
    weights: DeviceBuffer<u32>,
}

impl Model {
    fn load(device: Device) -> Result<Self> {
        Ok(Self {
            device,
            mix: device
                .load_module_file(image_file(device))?
                .function("mix")?,
            weights: device.create_stream()?.upload(&[10, 20])?,
        })
    }

    /// One request in ten is cancelled while it is awaited.
    fn serve(&self, number: usize) -> Result<()> {
        let stream = self.device.create_stream()?;
        let mut x = stream.upload(&[1u32, 2])?;
        let arguments = (&self.weights, &mut x, number as u32, 2u32);
        // SAFETY: the kernel reads and writes two elements.
        unsafe { self.mix.launch(&stream, threads(2), arguments)? };
        let answer = stream.start_copy_to_host(&x, self.device.alloc_pinned(2)?)?;
        stream.add_callback(move || drop(x))?;
        drop(stream);
        if number.is_multiple_of(10) {
            let _ = pin!(answer).poll(&mut Context::from_waker(Waker::noop()));
        } else {
            let expected = [13, 26].map(|sum| sum + number as u32);
            assert_eq!(pollster::block_on(answer)?[..], expected);
        }
        Ok(())
    }
}

/// Serves on 4 threads, until `last` requests have been taken in all or a call fails.
fn serve_all(models: &[Model], taken: &AtomicUsize, last: usize) -> Result<()> {
    let serve = || loop {
        match taken.fetch_add(1, Ordering::Relaxed) {
            number if number < last => models[number / 3 % models.len()].serve(number)?,
            _ => return Ok(()),
        }
    };
    thread::scope(|scope| {
        let servers = [(); 4].map(|()| scope.spawn(serve));
        servers.into_iter().try_for_each(|it| it.join().unwrap())
    })
}

#[derive(Debug)]
struct Usage {
    resident_mib: usize,
    heap_kib: usize,
    threads: usize,
    descriptors: usize,
    driver_allocations: usize,
}

fn usage() -> Usage {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    let resident: usize = resident
        .unwrap()
        .trim_end_matches("kB")
        .trim()
        .parse()
        .unwrap();
    Usage {
        resident_mib: resident >> 10,
        // SAFETY: it takes nothing.
        heap_kib: unsafe { libc::mallinfo2() }.uordblks >> 10,
        threads: count_in_proc("task"),
        descriptors: count_in_proc("fd"),
        driver_allocations: sim::stats().allocations as usize,
    }
}

#[test]
#[ignore = "slow"]
fn usage_stays_flat() {
    let requests = setting("ROCM_SAFE_SOAK_REQUESTS", 600);
    harness::on("mi210x2").run(|| {
        // SAFETY: it only moves the harness's time limit.
        unsafe { libc::alarm(300 + requests as u32 / 10) };
        let models = [0, 1].map(|ordinal| Model::load(gpu(ordinal)).unwrap());
        let (mut first, mut served) = (None, 0);
        let warm = (requests / 3).min(1000);
        for last in (0..=5).map(|part| warm + (requests - warm) * part / 5) {
            let start = Instant::now();
            serve_all(&models, &AtomicUsize::new(served), last).unwrap();
            let each = start.elapsed() / (last - served) as u32;
            served = last;
            // The last drops are still under way. HIP keeps up to four queues on each GPU.
            thread::sleep(AMPLE);
            let first: &Usage = first.get_or_insert_with(usage);
            println!("{served} requests, {each:?} each: {:?}", usage());
            eventually("usage is back where it was", || {
                let now = usage();
                now.resident_mib <= first.resident_mib + 64
                    && now.heap_kib <= first.heap_kib + 4096
                    && now.threads <= first.threads + 8
                    && now.descriptors <= first.descriptors + 8
                    && now.driver_allocations <= first.driver_allocations + 64
            });
        }
    });
}

#[test]
fn shared_weights_keep_no_stream_alive() {
    for with_pointer in [false, true] {
        simulated().run(|| {
            let [home] = streams(gpu(0));
            let weights = home.upload(&[7u8; 4]).unwrap();
            let request = || {
                let stream = gpu(0).create_stream().unwrap();
                match with_pointer {
                    true => assert!(!weights.device_ptr(&stream).unwrap().is_null()),
                    false => assert_eq!(stream.download(&weights).unwrap(), [7; 4]),
                }
            };
            (0..10).for_each(|_| request());
            let before = sim::stats().allocations;
            (0..200).for_each(|_| request());
            let flat = || sim::stats().allocations < before + 50;
            eventually("the streams are destroyed", flat);
        });
    }
}

#[test]
fn a_stream_that_is_dropped_while_held_is_still_waited_for() {
    simulated().run(|| {
        let (nothing, [held, other]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        let mut buffer = other.upload(&[1u32]).unwrap();
        let hold = stall(&held, &nothing);
        held.fill(&mut buffer, 2).unwrap();
        not_blocked("the drop", || drop(held));
        assert_eq!(blocked_by([hold], || other.download(&buffer).unwrap()), [2]);

        // With no buffer or event left to wait for, the drop itself waits.
        let unused = gpu(0).create_stream().unwrap();
        let hold = stall(&unused, &nothing);
        blocked_by([hold], || drop(unused));

        // Neither another thread's wait nor an earlier copy through device memory changes that.
        let unused = gpu(0).create_stream().unwrap();
        let [from, mut to] = [(); 2].map(|()| unused.alloc_managed::<u8>(1).unwrap());
        unused.copy(&from, &mut to).unwrap();
        drop((from, to));
        let hold = stall(&unused, &nothing);
        let waiter = thread::spawn(|| gpu(0).synchronize());
        thread::sleep(AMPLE);
        blocked_by([hold], || drop(unused));
        waiter.join().unwrap().unwrap();
    });
}

fn assert_clean(output: Option<std::process::Output>) {
    if let Some(output) = output {
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() && !errors.contains("panicked"),
            "{output:?}"
        );
    }
}

#[test]
#[ignore = "slow"]
fn exits_at_random_moments_are_clean() {
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..setting("ROCM_SAFE_EXITS", 4) {
        let (requests, delay) = (random.usize(..40), random.u64(..3000));
        let output = simulated().output(|| {
            leave_output_for_the_exit();
            let models = [0, 1].map(|ordinal| Model::load(gpu(ordinal)).unwrap());
            let taken = Arc::new(AtomicUsize::new(0));
            let counter = Arc::clone(&taken);
            thread::spawn(move || serve_all(&models, &counter, usize::MAX));
            eventually("requests are served", || {
                taken.load(Ordering::Relaxed) >= requests
            });
            thread::sleep(Duration::from_micros(delay));
            if round % 2 == 1 {
                // As a signal's handler does, on a thread that has never called HIP.
                thread::spawn(|| std::process::exit(0)).join().unwrap();
            }
        });
        if let Some(output) = &output {
            assert_exit_was_whole(output, 0);
        }
        assert_clean(output);
    }
}

#[test]
fn an_exit_while_another_thread_makes_a_gpus_first_stream_is_clean() {
    for delay in [5, 20, 80] {
        assert_clean(simulated().output(|| {
            let far = gpu(1);
            thread::spawn(move || far.create_stream()?.alloc_zeroed::<u8>(1));
            thread::sleep(Duration::from_millis(delay));
        }));
    }
}

#[test]
fn an_exit_waits_for_queued_fills_and_callbacks() {
    let output = simulated().output(|| {
        let [stream] = streams(gpu(0));
        let mut buffer = stream.alloc::<u32>(1 << 12).unwrap();
        for number in 0..200 {
            stream.fill(&mut buffer, number).unwrap();
            let callback = move || {
                thread::sleep(Duration::from_micros(200));
                eprintln!("callback {number}");
            };
            stream.add_callback(callback).unwrap();
        }
        std::mem::forget((stream, buffer));
    });
    let errors = String::from_utf8_lossy(&output.as_ref().unwrap().stderr).into_owned();
    assert_clean(output);
    assert!(errors.contains("callback 199"));
}

#[test]
fn an_exit_with_a_timeout_gives_up_on_a_queue_that_never_ends() {
    let output = simulated().output(|| {
        let (nothing, [stream]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        rocm_safe::set_exit_timeout(Duration::from_millis(200));
        let _forever = stall(&stream, &nothing);
        std::process::exit(7);
    });
    assert_eq!(output.unwrap().status.code(), Some(7));
}

#[test]
fn an_exit_waits_for_slow_work_and_then_runs_the_programs_handlers() {
    let output = simulated().output(|| {
        leave_output_for_the_exit();
        let (nothing, [stream]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        let hold = stall(&stream, &nothing);
        thread::spawn(move || (thread::sleep(Duration::from_secs(6)), drop(hold)));
        std::process::exit(7);
    });
    assert_exit_was_whole(&output.unwrap(), 7);
}
