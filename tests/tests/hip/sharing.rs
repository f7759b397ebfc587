//! Buffers, semaphores and events that two real processes share.

use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::{env, io, thread};

use harness::sim;
use rocm_safe::error::Reason;
use rocm_safe::hip::{self, Condition, SharedHandle};
use rocm_safe::{Error, Version};

use crate::support::*;

pub struct Channel(pub UnixStream);

impl Channel {
    pub fn send(&mut self, handle: SharedHandle) {
        self.0.write_all(&handle.to_bytes()).unwrap();
    }

    pub fn receive(&mut self) -> SharedHandle {
        let mut bytes = [0; SharedHandle::LEN];
        self.0.read_exact(&mut bytes).unwrap();
        SharedHandle::from_bytes(&bytes).unwrap()
    }

    /// Returns when both processes have called it.
    fn meet(&mut self) {
        self.0.write_all(&[0]).unwrap();
        self.0.read_exact(&mut [0]).unwrap();
    }
}

/// Runs `guest` in a second copy of this process, on the same node.
pub fn two_processes(owner: impl FnOnce(&mut Channel), guest: impl FnOnce(&mut Channel)) {
    const GUEST: &str = "ROCM_SAFE_TEST_GUEST";
    if env::var_os(GUEST).is_some() {
        let socket = io::stdin().as_fd().try_clone_to_owned().unwrap();
        // SAFETY: this only ends the guest if its owner fails first.
        unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
        return guest(&mut Channel(socket.into()));
    }
    let (ours, theirs) = UnixStream::pair().unwrap();
    let mut child = Command::new(env::current_exe().unwrap())
        .args(env::args().skip(1))
        .env(GUEST, "1")
        .stdin(OwnedFd::from(theirs))
        .spawn()
        .unwrap();
    owner(&mut Channel(ours));
    assert!(child.wait().unwrap().success());
}

/// Sharing through the calls of AMD's own driver, which does not leak on ROCm 7.
pub const LEGACY: &str = "HSA_ENABLE_IPC_MODE_LEGACY";

/// Whether buffers can be shared without a leak. If not, both calls must say so.
pub fn can_share() -> bool {
    let (version, is_legacy) = (
        hip::version().unwrap(),
        env::var(LEGACY).is_ok_and(|it| it == "1"),
    );
    let can = version >= Version::new(6, 3, 0) && (version < Version::new(7, 2, 0) || is_legacy);
    if !can {
        let buffer = gpu(0).default_stream().alloc::<u8>(1).unwrap();
        let handle = gpu(0).create_semaphore(0).unwrap().share();
        // SAFETY: the call is refused before it looks at the handle.
        let opened = unsafe { gpu(0).open_buffer::<u8>(&handle) };
        for result in [buffer.share().map(drop), opened.map(drop)] {
            let Err(Error::NotSupported(why)) = result else {
                panic!("{result:?}")
            };
            assert!(why.reason() == Reason::LibraryVersion && why.why().starts_with("this ROCm"));
        }
    }
    can
}

/// The owner writes a number, and the guest's kernel answers, in turns that only the GPU orders.
fn take_turns() {
    const TURNS: u64 = 3;
    if !can_share() {
        return;
    }
    let [stream] = streams(gpu(0));
    let mix = kernel(gpu(0), "mix");
    let owner = |guest: &mut Channel| {
        // It is not the first in its block of memory.
        let _earlier = stream.upload(&[0xffu32; 2000]).unwrap();
        let mut buffer = stream.alloc_zeroed::<u32>(4).unwrap();
        let turn = gpu(0).create_semaphore(0).unwrap();
        let handle = buffer.share().unwrap();
        // SAFETY: the handles are genuine, and the buffer is alive.
        unsafe {
            invalid_state(gpu(0).open_buffer::<u32>(&handle), "this process");
            refused(
                gpu(0).open_buffer::<u32>(&turn.share()),
                "of a semaphore, not of a buffer",
            );
        }
        refused(
            gpu(0).open_semaphore(&handle),
            "of a buffer, not of a semaphore",
        );
        refused(stream.alloc::<u8>(0).unwrap().share(), "not empty");
        guest.send(handle);
        guest.send(turn.share());
        guest.meet();
        for step in 0..TURNS {
            stream
                .fill(buffer.slice_mut(..2).unwrap(), step as u32 + 1)
                .unwrap();
            stream.write_value(&turn, 2 * step + 1).unwrap();
            stream
                .wait_value(&turn, Condition::AtLeast(2 * step + 2))
                .unwrap();
        }
        // The kernel gives `out * 3 + in`.
        assert_eq!(stream.download(&buffer).unwrap(), [3, 3, 18, 18]);
        guest.meet();
    };
    let guest = |owner: &mut Channel| {
        let handle = owner.receive();
        // SAFETY: the owner keeps the buffer until we meet for the second time.
        let mut buffer = unsafe {
            refused(
                gpu(0).open_buffer::<[u8; 3]>(&handle),
                "16 bytes are not whole",
            );
            gpu(0).open_buffer::<u32>(&handle).unwrap()
        };
        // SAFETY: as above. Closing a second opening must leave the first alone.
        drop(unsafe { gpu(0).open_buffer::<u32>(&handle) }.unwrap());
        let turn = gpu(0).open_semaphore(&owner.receive()).unwrap();
        assert_eq!(stream.download(&buffer).unwrap(), [0; 4]);
        refused(buffer.share(), "can be shared");
        owner.meet();
        for step in 0..TURNS {
            stream
                .wait_value(&turn, Condition::AtLeast(2 * step + 1))
                .unwrap();
            let (input, out) = buffer.split_at_mut(2).unwrap();
            // SAFETY: the kernel reads and writes two elements.
            unsafe { mix.launch(&stream, threads(2), (&input, out, 0u32, 2u32)) }.unwrap();
            stream.write_value(&turn, 2 * step + 2).unwrap();
        }
        drop(buffer);
        assert_eq!(turn.load().unwrap(), 2 * TURNS);
        owner.meet();
    };
    two_processes(owner, guest);
}

#[test]
#[ignore = "slow"]
fn two_processes_take_turns_on_a_buffer() {
    harness::any_gpu().run(take_turns);
    // HSA shares through dma-bufs, or through calls that only AMD's own driver has.
    for legacy in ["0", "1"] {
        (harness::on("mi210x2").env(LEGACY, legacy)).run(take_turns);
    }
}

#[test]
fn a_guest_on_another_gpu_waits_for_the_owners_event() {
    let owner = |guest: &mut Channel| {
        let [stream] = streams(gpu(0));
        let mut buffer = stream.alloc_zeroed::<u32>(2).unwrap();
        guest.send(buffer.share().unwrap());
        let nothing = kernel(gpu(0), "nothing");
        let hold = stall(&stream, &nothing);
        stream.fill(&mut buffer, 7).unwrap();
        match stream.record_shared_event() {
            Ok(event) => {
                guest.send(event.share());
                // SAFETY: the handle is genuine.
                let own = not_blocked("a refusal", || unsafe {
                    stream.wait_shared_event(&event.share())
                });
                invalid_state(own, "this process");
                not_blocked("the drop", || drop(event));
                guest.meet();
                thread::sleep(AMPLE);
                drop(hold);
            }
            Err(error) => {
                assert!(error.is_not_supported() && hip::version().unwrap().major() < 7);
                drop(hold);
                guest.send(buffer.share().unwrap());
                guest.meet();
            }
        }
        guest.meet();
        assert_eq!(stream.download(&buffer).unwrap(), [7, 8]);
    };
    let guest = |owner: &mut Channel| {
        let ([first], [stream]) = (streams(gpu(0)), streams(gpu(1)));
        // SAFETY: the owner keeps the buffer until we meet for the second time.
        let mut buffer = unsafe { gpu(1).open_buffer::<u32>(&owner.receive()) }.unwrap();
        let mut copy = first.alloc::<u32>(2).unwrap();
        // SAFETY: the handle is genuine.
        match unsafe { stream.wait_shared_event(&owner.receive()) } {
            Err(Error::NotSupported(_)) => assert!(hip::version().unwrap().major() < 7),
            other => other.unwrap(),
        }
        stream.copy(&buffer, &mut copy).unwrap();
        stream.fill(buffer.slice_mut(1..).unwrap(), 8).unwrap();
        owner.meet();
        assert_eq!(first.download(&copy).unwrap(), [7, 7]);
        drop(buffer);
        owner.meet();
    };
    harness::on("mi210x2").env(LEGACY, "1").run(|| {
        if can_share() {
            two_processes(owner, guest);
        }
    });
}

/// The descriptors of this process, the driver's bytes, and the bytes of GPU memory that it maps.
fn footprint() -> (usize, u64, u64) {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let sizes = maps.lines().filter(|line| line.contains("memfd:rocm-sim"));
    let sizes = sizes.map(|line| {
        let mut bounds = line.split(['-', ' ']).map(|it| u64::from_str_radix(it, 16));
        let start = bounds.next().unwrap().unwrap();
        bounds.next().unwrap().unwrap() - start
    });
    (count_in_proc("fd"), sim::stats().bytes, sizes.sum())
}

/// HSA's own thread closes its side of the last connection a little later.
fn assert_no_growth(first: (usize, u64, u64)) {
    eventually(&format!("a footprint of at most {first:?}"), || {
        let last = footprint();
        last.0 <= first.0 && last.1 <= first.1 && last.2 <= first.2
    });
}

#[test]
fn opening_and_dropping_leaves_nothing_behind_in_either_process() {
    let (buffers, opens) = (4, setting("ROCM_SAFE_OPENS", 1000) / 4);
    let owner = |guest: &mut Channel| {
        let ([stream], mut first) = (streams(gpu(0)), None);
        for value in 0..buffers {
            let mut buffer = stream.alloc::<u8>(16 << 20).unwrap();
            stream.fill(buffer.slice_mut(..1).unwrap(), value).unwrap();
            guest.send(buffer.share().unwrap());
            guest.meet();
            drop(buffer);
            first.get_or_insert_with(footprint);
        }
        assert_no_growth(first.unwrap());
    };
    let guest = |owner: &mut Channel| {
        let ([stream], mut first) = (streams(gpu(0)), None);
        for value in 0..buffers {
            let handle = owner.receive();
            for round in 0..opens {
                // SAFETY: the owner keeps the buffer until we meet.
                let buffer = unsafe { gpu(0).open_buffer::<u8>(&handle) }.unwrap();
                if round == 0 {
                    assert_eq!(
                        stream.download(buffer.slice(..1).unwrap()).unwrap(),
                        [value]
                    );
                }
            }
            first.get_or_insert_with(footprint);
            owner.meet();
        }
        assert_no_growth(first.unwrap());
    };
    for legacy in ["1", "0"] {
        let setup = harness::on("mi210x2").env(LEGACY, legacy);
        setup.run(|| {
            if can_share() {
                two_processes(owner, guest);
            }
        });
    }
}
