//! Exit and fork.

use std::any::Any;
use std::cell::RefCell;
use std::sync::Mutex;
use std::thread;

use harness::exit::{assert_exit_was_whole, leave_output_for_the_exit};
use rocm_safe::hip;

use crate::support::*;

/// One of everything that has a destructor.
fn belongings() -> Box<dyn Any + Send> {
    let [stream] = streams(gpu(0));
    let mut buffer = stream.alloc_zeroed::<u8>(8).unwrap();
    let graph = gpu(0)
        .capture(|stream| stream.fill(&mut buffer, 1))
        .unwrap();
    let pinned = gpu(0).register(vec![0; 8]).unwrap();
    let transfer = stream.start_copy_to_host(&buffer, pinned).unwrap();
    Box::new((
        module(gpu(0)),
        stream.record_event().unwrap(),
        buffer,
        graph,
        transfer,
    ))
}

#[test]
fn an_early_exit_handler_gets_an_error_and_may_drop() {
    static KEPT: Mutex<Option<Box<dyn Any + Send>>> = Mutex::new(None);
    extern "C" fn at_exit() {
        drop(KEPT.lock().unwrap().take());
        println!("{}", hip::devices().unwrap_err());
    }
    let output = simulated().output(|| {
        // SAFETY: the handler takes nothing.
        unsafe { libc::atexit(at_exit) };
        *KEPT.lock().unwrap() = Some(belongings());
    });
    assert!(harness::stdout(&output.unwrap()).contains("the process is exiting"));
}

#[test]
fn a_thread_local_is_dropped_after_hips_own() {
    thread_local!(static KEPT: RefCell<Option<Box<dyn Any + Send>>> = RefCell::new(None));
    let keep = || KEPT.with_borrow_mut(|kept| *kept = Some(belongings()));
    simulated().run(|| {
        thread::spawn(keep).join().unwrap();
        keep();
        assert!(gpu(0).memory_info().is_ok());
    });
}

#[test]
fn the_process_exits_on_a_thread_that_did_not_open_hip() {
    let output = simulated().output(|| {
        leave_output_for_the_exit();
        let device = thread::spawn(|| gpu(0)).join().unwrap();
        device.synchronize().unwrap();
        std::process::exit(7);
    });
    assert_exit_was_whole(&output.unwrap(), 7);
}

#[test]
fn the_process_exits_from_a_callback() {
    let output = simulated().output(|| {
        leave_output_for_the_exit();
        let [stream] = streams(gpu(0));
        stream.add_callback(|| std::process::exit(7)).unwrap();
        thread::sleep(AMPLE * 1000);
    });
    assert_exit_was_whole(&output.unwrap(), 7);
}

#[test]
fn the_process_exits_while_threads_use_the_gpu() {
    let output = simulated().output(|| {
        for ordinal in [0, 1] {
            let [stream] = streams(gpu(ordinal));
            let round_trip = move || stream.download(&stream.upload(&[1u8; 64])?);
            thread::spawn(move || while round_trip().is_ok() {});
        }
        thread::sleep(AMPLE);
    });
    assert_eq!(output.unwrap().status.code(), Some(0));
}

#[test]
fn a_forked_child_gets_an_error_and_may_drop() {
    simulated().run(|| {
        let (kept, [stream]) = (belongings(), streams(gpu(0)));
        let managed = stream.alloc_managed::<u8>(1).unwrap();
        let pinned = gpu(0).alloc_pinned::<u8>(1).unwrap();
        let registered = gpu(0).register(vec![5u8]).unwrap();
        // SAFETY: the child only runs the calls under test, and leaves by `_exit`.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                if pinned[0] != 0 || registered[0] != 5 {
                    libc::_exit(2);
                }
                let results = [
                    stream.synchronize(),
                    managed.host_slice().map(drop),
                    pinned.into_vec().map(drop),
                ];
                drop((kept, managed));
                let refused = |result: &rocm_safe::Result<()>| {
                    matches!(result, Err(rocm_safe::Error::InvalidState(_)))
                };
                libc::_exit(if results.iter().all(refused) { 0 } else { 1 });
            }
            let mut status = -1;
            libc::waitpid(child, &mut status, 0);
            assert_eq!(status, 0);
        }
        assert_eq!(managed.host_slice().unwrap(), [0]);
    });
}

#[test]
fn the_error_of_a_drop_is_kept() {
    simulated().run(|| {
        let [stream] = streams(gpu(0));
        let buffer = stream.alloc::<u8>(8).unwrap();
        let address = buffer.device_ptr(&stream).unwrap();
        // SAFETY: nothing uses the memory, and HIP refuses the second free.
        unsafe { hip::sys::load().unwrap().hipFree(address.cast_mut().cast()) }.unwrap();
        assert!(rocm_safe::take_drop_errors().is_empty());
        drop(buffer);
        let errors = rocm_safe::take_drop_errors();
        let calls: Vec<_> = errors
            .iter()
            .map(|it| it.status().unwrap().function())
            .collect();
        assert_eq!(calls, ["hipFree"]);
        assert!(rocm_safe::take_drop_errors().is_empty());
    });
}

#[test]
fn slices_that_were_taken_before_a_fork_are_the_childs_own_copy() {
    simulated().run(|| {
        let [stream] = streams(gpu(0));
        let mut managed = stream.alloc_managed::<u8>(5000).unwrap();
        let mut pinned = gpu(0).alloc_pinned::<u8>(5000).unwrap();
        let mut slices = [managed.host_slice_mut().unwrap(), &mut pinned[..]];
        slices.iter_mut().for_each(|slice| slice.fill(5));
        // SAFETY: the child only uses the slices, and leaves by `_exit`.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                let is_inherited = slices.iter().all(|slice| **slice == [5; 5000]);
                std::hint::black_box(slices.map(|slice| slice.fill(6)));
                libc::_exit(i32::from(!is_inherited));
            }
            let mut status = -1;
            libc::waitpid(child, &mut status, 0);
            assert_eq!(status, 0);
        }
        // The child's writes stayed there, and the GPU still sees the parent's pages.
        pinned[4999] = 7;
        let copy = stream.start_copy_to_device(pinned, managed.view_mut());
        drop(copy.unwrap().wait().unwrap());
        assert_eq!(managed.host_slice().unwrap()[4998..], [5, 7]);
    });
}
