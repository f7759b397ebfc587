//! Readings during an exit, and in a forked child.

use std::fs::{self, File};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, mpsc};
use std::{mem, thread};

use rocm_safe::smi::events::{EventSet, EventTable};
use rocm_safe::smi::{self, XgmiCounter, XgmiEvent};

use crate::node::*;

/// Called before anything else, `handler` runs after every other exit handler.
fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the handler takes nothing, and a panic in it aborts.
    assert_eq!(unsafe { libc::atexit(handler) }, 0);
}

#[test]
fn a_thread_reads_on_during_the_exit() {
    static READER: Mutex<Option<thread::JoinHandle<u32>>> = Mutex::new(None);
    static IS_EXITING: AtomicBool = AtomicBool::new(false);
    extern "C" fn join() {
        IS_EXITING.store(true, Ordering::SeqCst);
        assert_eq!(READER.lock().unwrap().take().unwrap().join().unwrap(), 12);
    }
    on("mi210x2").run(|| {
        at_exit(join);
        smi::library_version().unwrap();
        let (card, (started, has_started)) = (gpu(0), mpsc::sync_channel(1));
        let reader = thread::spawn(move || {
            while !IS_EXITING.load(Ordering::SeqCst) {
                card.energy().unwrap();
                _ = started.try_send(());
            }
            card.utilization().unwrap().percent()
        });
        *READER.lock().unwrap() = Some(reader);
        has_started.recv().unwrap();
    });
}

#[test]
fn an_exit_handler_may_read_a_counter_and_undo_a_setting() {
    static COUNTER: Mutex<Option<XgmiCounter>> = Mutex::new(None);
    extern "C" fn release() {
        let counter = COUNTER.lock().unwrap().take().unwrap();
        assert_eq!(counter.stop().unwrap(), 1000);
        gpu(RX_7900).reset_fan().unwrap();
        assert_eq!(get(RX_7900, "hwmon/pwm1_enable"), "2");
    }
    on("mixed").run(|| {
        at_exit(release);
        gpu(RX_7900).set_fan_duty(9).unwrap();
        let start = || gpu(RADEON_VII).start_xgmi_counter(XgmiEvent::Nops0);
        *COUNTER.lock().unwrap() = Some(start().unwrap());
        mem::forget(start().unwrap());
        let mut set = EventSet::new(EventTable::new().unwrap().events()).unwrap();
        set.start().unwrap();
        mem::forget(set);
    });
}

#[test]
fn a_child_forked_between_calls_reads_and_leaves_the_parents_counter() {
    on("mixed").run(|| {
        let card = gpu(RADEON_VII);
        let mut counter = Some(card.start_xgmi_counter(XgmiEvent::Nops0).unwrap());
        assert!(holds_in_a_child(|| {
            counter = None;
            gpu(RX_7900).utilization().unwrap().percent() == 33
        }));
        assert_eq!(counter.unwrap().read().unwrap(), 1000);
    });
}

#[test]
fn a_child_forked_during_a_call_reads_too() {
    on("mixed").run(|| {
        let card = gpu(RADEON_VII);
        // A pipe in the file's place holds the reader inside its call.
        let path = file(&root(), RADEON_VII, "pp_power_profile_mode");
        fs::remove_file(&path).unwrap();
        let name = std::ffi::CString::new(path.to_str().unwrap()).unwrap();
        // SAFETY: the name is a C string.
        assert_eq!(unsafe { libc::mkfifo(name.as_ptr(), 0o600) }, 0);
        let reader = thread::spawn(move || card.power_profiles());
        let pipe = File::create(&path).unwrap();
        assert!(holds_in_a_child(|| {
            card.pcie_replays().unwrap() == 4 && smi::devices().unwrap().len() == 4
        }));
        drop(pipe);
        reader.join().unwrap().unwrap_err();
    });
}
