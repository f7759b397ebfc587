//! What the kernel driver writes: sysfs files, metrics tables, DRM's fdinfo and KFD's notifications.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    #[cfg(fuzzing)]
    rocm_safe::smi::fuzzing::driver_file(input);
    #[cfg(not(fuzzing))]
    panic!("{input:?} was not tried: build this with `cargo fuzz`");
});
