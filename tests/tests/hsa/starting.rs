//! Starting once, and each reason for not starting.

use std::path::PathBuf;

use harness::Setup;
use hsa_sys::hsa_status_t;
use rocm_safe::{Error, hsa};

fn kfd(state: &'static str) -> Setup {
    harness::on("mi210x2").edit(move |root| std::fs::write(root.join("kfd"), state).unwrap())
}

#[track_caller]
fn assert_says(error: &Error, words: &[&str]) {
    let message = error.to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

#[test]
fn no_library() {
    harness::on("mi210x2").env("ROCM_PATH", "/no/rocm").run(|| {
        let error = hsa::gpus().unwrap_err();
        assert!(matches!(error, Error::LibraryNotFound(_)), "{error}");
        assert_says(&error, &["libhsa-runtime64.so", "/no/rocm", "ROCM_PATH"]);
    });
}

#[test]
fn no_driver_and_then_a_driver() {
    kfd("absent").run(|| {
        let error = hsa::agents().unwrap_err();
        assert!(matches!(error, Error::NoDriver(_)), "{error}");
        assert_says(&error, &["/dev/kfd", "modprobe amdgpu"]);
        assert_eq!(error.status().unwrap().function(), "hsa_init");

        let root = PathBuf::from(std::env::var_os("ROCM_SIM_ROOT").unwrap());
        std::fs::remove_file(root.join("kfd")).unwrap();
        assert_eq!(hsa::gpus().unwrap().len(), 2);
    });
}

#[test]
fn no_permission() {
    kfd("denied").run(|| {
        let error = hsa::gpus().unwrap_err();
        assert!(matches!(error, Error::PermissionDenied(_)), "{error}");
        assert_says(&error, &["/dev/kfd", "usermod"]);
    });
}

#[test]
fn all_hidden() {
    let node = harness::on("mi210x2").env("ROCR_VISIBLE_DEVICES", "7");
    node.run(|| {
        let error = hsa::gpus().unwrap_err();
        assert!(matches!(error, Error::NoGpu(_)), "{error}");
        assert_says(&error, &["ROCR_VISIBLE_DEVICES=\"7\"", "Unset"]);
        assert_eq!(hsa::agents().unwrap().len(), 1);
    });
    let output = node.example("agents", &["--gpus"]);
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("ROCR_VISIBLE_DEVICES"));
}

#[test]
fn many_threads_take_one_reference_and_keep_it() {
    harness::any_gpu().run(|| {
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| drop(hsa::agents().unwrap()));
            }
        });
        let raw = hsa_sys::load().unwrap();
        // SAFETY: nothing uses HSA afterwards.
        let counted = unsafe { [raw.hsa_shut_down(), raw.hsa_shut_down()] };
        let expected = [
            hsa_status_t::HSA_STATUS_SUCCESS,
            hsa_status_t::HSA_STATUS_ERROR_NOT_INITIALIZED,
        ];
        assert_eq!(counted, expected.map(Ok));
    });
}

#[test]
fn a_forked_child_is_refused() {
    harness::any_gpu().run(|| {
        let gpu = hsa::gpus().unwrap().remove(0);
        // SAFETY: the child only builds an error and leaves; glibc's allocator survives a fork.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                let errors = [hsa::agents().err(), gpu.wave_size().err()];
                let refused = errors
                    .iter()
                    .all(|e| matches!(e, Some(Error::InvalidState(_))));
                libc::_exit(if refused { 0 } else { 1 });
            }
            let mut status = -1;
            libc::waitpid(child, &mut status, 0);
            assert_eq!(status, 0);
        }
        assert!(gpu.wave_size().is_ok());
    });
}
