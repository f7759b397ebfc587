//! The examples that dispatch.

use harness::{any_gpu, stdout};

#[test]
fn saxpy_runs_from_a_file_and_hip_is_never_loaded() {
    let file = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/data/code_objects/kernels-v4.co"
    );
    for arguments in [&[][..], &[file]] {
        let output = harness::on("mi210x2").example("hsa_dispatch", arguments);
        let expected = "gfx90a: y = [1.0, 3.0, 5.0] … 1999\n\
                        libhsa-runtime64 is loaded: true\n\
                        libamdhip64 is loaded: false\n";
        assert_eq!(stdout(&output), expected);
    }
}

#[test]
fn a_queue_works_on_hips_buffer_between_two_launches() {
    let output = any_gpu().example("hsa_with_hip", &[]);
    assert_eq!(stdout(&output), "[12345, 12345, 12345, 12345]\n");
}
