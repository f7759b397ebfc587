//! The node's files, and which SMI library the tree has.

use std::ffi::CString;
use std::fmt::Debug;
use std::fs::{self, File};
use std::io::Read;
use std::os::fd::FromRawFd;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use harness::Setup;
use rocm_safe::smi::Device;
use rocm_safe::{Error, Result};

// The GPUs of `mixed`.
pub const MI250X: usize = 0;
pub const MI300A: usize = 1;
pub const RADEON_VII: usize = 2;
pub const RX_7900: usize = 3;

pub fn is_5_7() -> bool {
    harness::tree().name() == "conda-smi-5.7"
}

pub fn is_amd_smi() -> bool {
    harness::tree().name() == "amd-smi"
}

/// A node on which the process is this user, whoever runs the tests.
pub fn as_user(node: &str, user: u32) -> Setup {
    harness::on(node)
        .env_remove("ROCM_SAFE_SMI")
        .edit(move |root| fs::write(root.join("euid"), user.to_string()).unwrap())
}

pub fn on(node: &str) -> Setup {
    as_user(node, 0)
}

pub fn gpu(index: usize) -> Device {
    Device::new(index).unwrap()
}

/// The node of the child process that we are in.
pub fn root() -> PathBuf {
    std::env::var_os("ROCM_SIM_ROOT").unwrap().into()
}

/// One of a GPU's files. Those of its sensors are named `hwmon/NAME`.
pub fn file(root: &Path, gpu: usize, name: &str) -> PathBuf {
    let name = name.replace("hwmon/", &format!("hwmon/hwmon{}/", gpu + 2));
    root.join(format!("sys/class/drm/renderD{}/device/{name}", 128 + gpu))
}

pub fn put(gpu: usize, name: &str, text: impl AsRef<[u8]>) {
    fs::write(file(&root(), gpu, name), text).unwrap();
}

pub fn get(gpu: usize, name: &str) -> String {
    let text = fs::read_to_string(file(&root(), gpu, name)).unwrap();
    text.trim_matches([' ', '\n', '\0']).to_owned()
}

/// Overwrites part of a GPU's metrics table.
pub fn patch_metrics(gpu: usize, offset: usize, bytes: &[u8]) {
    let mut table = fs::read(file(&root(), gpu, "gpu_metrics")).unwrap();
    table[offset..][..bytes.len()].copy_from_slice(bytes);
    put(gpu, "gpu_metrics", table);
}

#[track_caller]
pub fn unsupported<T: Debug>(result: Result<T>) -> String {
    match result {
        Err(error @ Error::NotSupported(_)) => error.to_string(),
        other => panic!("expected NotSupported, got {other:?}"),
    }
}

#[track_caller]
pub fn invalid<T: Debug>(result: Result<T>) -> String {
    match result {
        Err(error @ Error::InvalidArgument(_)) => error.to_string(),
        other => panic!("expected InvalidArgument, got {other:?}"),
    }
}

/// The names of the files of a GPU that `work` opens, once for each time.
pub fn opened(gpu: usize, work: impl FnOnce()) -> Vec<String> {
    // SAFETY: a new descriptor is ours alone.
    let (descriptor, mut events) = unsafe {
        let descriptor = libc::inotify_init1(libc::IN_NONBLOCK);
        assert!(descriptor >= 0);
        (descriptor, File::from_raw_fd(descriptor))
    };
    for directory in ["", "hwmon/", "ras", "fw_version"] {
        let path = CString::new(file(&root(), gpu, directory).into_os_string().into_vec()).unwrap();
        // Closes keep the kernel from merging two opens into one event.
        // SAFETY: the path is a C string.
        unsafe {
            libc::inotify_add_watch(descriptor, path.as_ptr(), libc::IN_OPEN | libc::IN_CLOSE)
        };
    }
    work();
    let mut bytes = vec![0; 1 << 20];
    let length = events.read(&mut bytes).unwrap_or(0);
    let (mut rest, mut names) = (&bytes[..length], Vec::new());
    while let Some((header, tail)) = rest.split_at_checked(16) {
        let [_, mask, _, length]: [u32; 4] = bytemuck::pod_read_unaligned(header);
        let name;
        (name, rest) = tail.split_at(length as usize);
        if mask == libc::IN_OPEN {
            names.push(
                String::from_utf8_lossy(name)
                    .trim_end_matches('\0')
                    .to_owned(),
            );
        }
    }
    names.sort();
    names
}

/// Whether `body` returns true in a forked child, which then exits in the ordinary way.
pub fn holds_in_a_child(body: impl FnOnce() -> bool) -> bool {
    // SAFETY: glibc's allocator works in a child, and the alarm ends one that hangs.
    unsafe {
        let child = libc::fork();
        assert!(child >= 0);
        if child == 0 {
            libc::alarm(30);
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body));
            libc::exit(i32::from(!outcome.unwrap_or(false)));
        }
        let mut status = -1;
        libc::waitpid(child, &mut status, 0);
        status == 0
    }
}

/// Makes one of a GPU's files give `errno`.
pub fn fail(gpu: usize, name: &str, errno: i32) {
    rocm_sim::fail_file(&file(&root(), gpu, name), errno).unwrap();
}

pub fn mend(gpu: usize, name: &str) {
    rocm_sim::mend_file(&file(&root(), gpu, name)).unwrap();
}

#[track_caller]
pub fn unreadable<T: Debug>(result: Result<T>) -> String {
    match result {
        Err(error @ Error::Unreadable(_)) => error.to_string(),
        other => panic!("expected Unreadable, got {other:?}"),
    }
}
