//! Checks that a program's own exit handlers and buffered output survive its exit.

/// Registers an exit handler, as a host program would before it uses the GPU. What the handler
/// prints stays in C's buffer until the very end of the exit.
pub fn leave_output_for_the_exit() {
    extern "C" fn handler() {
        // SAFETY: the format has no conversion.
        unsafe { libc::printf(c"the program's handler ran".as_ptr()) };
    }
    // SAFETY: the handler takes nothing.
    unsafe { libc::atexit(handler) };
}

/// Asserts the exit status, and that the handler ran once.
#[track_caller]
pub fn assert_exit_was_whole(output: &std::process::Output, status: i32) {
    let text = String::from_utf8_lossy(&output.stdout);
    let runs = text.matches("the program's handler ran").count();
    assert_eq!(
        (output.status.code(), runs),
        (Some(status), 1),
        "{output:?}"
    );
}
