//! The raw crates, on the real libraries.

mod occupancy;
mod types;

use std::ffi::CStr;

use hip_sys::{hipDeviceProp_tR0000, hipDeviceProp_tR0600, hipError_t};

const OK: Result<hipError_t, hip_sys::MissingSymbol> = Ok(hipError_t::hipSuccess);

fn hip_major() -> i32 {
    let mut version = 0;
    // SAFETY: the pointer is valid.
    let outcome = unsafe { hip_sys::load().unwrap().hipRuntimeGetVersion(&mut version) };
    assert_eq!(outcome, OK);
    version / 10_000_000
}

#[test]
fn both_layouts_of_the_properties_are_right() {
    // SAFETY: all zeros is a valid value of both structs, and HIP ends their names with a NUL.
    harness::on("mixed").run(|| unsafe {
        let hip = hip_sys::load().unwrap();
        let mut old: (hipDeviceProp_tR0000, [u8; 1024]) = std::mem::zeroed();
        assert_eq!(hip.hipGetDeviceProperties(&mut old.0, 3), OK);
        assert_eq!(CStr::from_ptr(old.0.gcnArchName.as_ptr()), c"gfx1100");
        assert_eq!((old.0.warpSize, old.1), (32, [0; 1024]));

        let mut new: hipDeviceProp_tR0600 = std::mem::zeroed();
        let outcome = hip.hipGetDevicePropertiesR0600(&mut new, 3);
        if hip_major() < 6 {
            assert_eq!(outcome.unwrap_err().name(), "hipGetDevicePropertiesR0600");
        } else {
            assert_eq!(outcome, OK);
            assert_eq!(CStr::from_ptr(new.gcnArchName.as_ptr()), c"gfx1100");
            assert_eq!(new.warpSize, 32);
        }
    });
}

#[test]
#[cfg_attr(not(debian), ignore = "needs the tree trixie, and so Debian's apt")]
fn a_missing_symbol_fails_only_its_own_call() {
    harness::on("mi210x2").tree("trixie").run(|| {
        let hip = hip_sys::load().unwrap();
        // SAFETY: neither call has a precondition.
        let (missing, present) = unsafe { (hip.hipExtGetLastError(), hip.hipInit(0)) };
        let message = missing.unwrap_err().to_string();
        assert_eq!(
            message,
            "the installed HIP does not export hipExtGetLastError"
        );
        assert_eq!(present, OK);
        assert!(hip.has("hipInit") && !hip.has("hipExtGetLastError"));
    });
}

#[test]
fn hiprtc_is_found_in_whichever_library_has_it() {
    harness::any_gpu().run(|| {
        let hiprtc = hip_sys::load_hiprtc().unwrap();
        let (mut major, mut minor) = (0, 0);
        // SAFETY: the pointers are valid.
        let outcome = unsafe { hiprtc.hiprtcVersion(&mut major, &mut minor) };
        assert_eq!(outcome, Ok(hip_sys::hiprtcResult::HIPRTC_SUCCESS));
        assert!(major > 0);
        assert!(hip_sys::load().unwrap().has("hipRegisterTracerCallback"));
    });
}

#[test]
fn rocm_smi_counts_the_gpus() {
    harness::on("mixed").run(|| {
        let smi = rocm_smi_sys::load().unwrap();
        let mut count = 0;
        // SAFETY: the library is started first, and the pointer is valid.
        let outcomes = unsafe { [smi.rsmi_init(0), smi.rsmi_num_monitor_devices(&mut count)] };
        assert_eq!(
            outcomes,
            [Ok(rocm_smi_sys::rsmi_status_t::RSMI_STATUS_SUCCESS); 2]
        );
        assert_eq!(count, 4);
    });
}
