//! Exits and forks, at which the library's state is destroyed or copied under a reader's feet.

use std::fs::{self, File};
use std::sync::{Mutex, mpsc};
use std::{mem, thread};

use rocm_safe::Error;
use rocm_safe::smi::events::{EventSet, EventTable};
use rocm_safe::smi::{self, XgmiCounter, XgmiEvent};

use crate::node::*;

/// Runs `handler` at exit. Called before the library starts, it runs after the library's teardown.
fn at_exit(handler: extern "C" fn()) {
    // SAFETY: the handler takes nothing, and a panic in it aborts.
    assert_eq!(unsafe { libc::atexit(handler) }, 0);
}

#[test]
fn a_thread_that_reads_during_the_exit_is_refused() {
    static READER: Mutex<Option<thread::JoinHandle<Error>>> = Mutex::new(None);
    extern "C" fn join() {
        let error = READER.lock().unwrap().take().unwrap().join().unwrap();
        assert!(matches!(error, Error::InvalidState(_)), "{error}");
        assert!(error.to_string().contains("exiting"), "{error}");
    }
    on("mi210x2").run(|| {
        at_exit(join);
        let (card, (started, has_started)) = (gpu(0), mpsc::sync_channel(1));
        let reader = thread::spawn(move || {
            loop {
                match card.energy().and(card.utilization()) {
                    Ok(_) => _ = started.try_send(()),
                    Err(error) => break error,
                }
            }
        });
        *READER.lock().unwrap() = Some(reader);
        has_started.recv().unwrap();
    });
}

#[test]
fn an_exit_handler_may_drop_a_counter() {
    static COUNTER: Mutex<Option<XgmiCounter>> = Mutex::new(None);
    extern "C" fn release() {
        let mut counter = COUNTER.lock().unwrap().take().unwrap();
        assert!(matches!(counter.read(), Err(Error::InvalidState(_))));
        assert!(matches!(smi::processes(), Err(Error::InvalidState(_))));
    }
    on("mixed").run(|| {
        at_exit(release);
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
fn a_child_forked_during_a_call_is_refused_and_does_not_hang() {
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
            matches!(card.pcie_replays(), Err(Error::InvalidState(_)))
                && matches!(smi::devices(), Err(Error::InvalidState(_)))
        }));
        drop(pipe);
        reader.join().unwrap().unwrap_err();
        card.pcie_replays().unwrap();
    });
}
