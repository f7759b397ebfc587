//! A page of host memory that other processes can map: a sealed `memfd`.

use std::ffi::{CString, c_void};
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::os::fd::AsRawFd;
use std::{io, ptr};

use crate::hip::runtime::memory_file;
use crate::hip::runtime::shared_handle::{Kind, SharedHandle};
use crate::hip::runtime::start::Handle;
use crate::{Error, Result};

pub(super) const BYTES: usize = 4096;
/// A file that shrank would make its mapping fault.
const SEALS: i32 = libc::F_SEAL_SHRINK | libc::F_SEAL_GROW;

#[derive(Debug)]
pub(in crate::hip) struct SharedPage {
    pub(super) address: Handle<c_void>,
    file: File,
    /// A random part of the file's name. Process ids and descriptors are reused, so they are not enough.
    token: u64,
}

fn name(token: u64) -> String {
    format!("rocm-safe-{token:016x}")
}

fn checked(result: i32) -> io::Result<i32> {
    match result {
        ..0 => Err(io::Error::last_os_error()),
        _ => Ok(result),
    }
}

impl SharedPage {
    /// It holds zeros.
    pub(super) fn new() -> Result<Self> {
        let token = RandomState::new().hash_one(());
        let create = || {
            let file = memory_file::create(&CString::new(name(token))?, libc::MFD_ALLOW_SEALING)?;
            file.set_len(BYTES as u64)?;
            // SAFETY: the command takes an integer.
            checked(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, SEALS) })?;
            Self::map(file, token)
        };
        create().map_err(|cause| Error::io("cannot make a semaphore's memory", cause))
    }

    pub(super) fn share(&self) -> SharedHandle {
        let mut place = [0u32; 16];
        (place[0], place[1]) = (std::process::id(), self.file.as_raw_fd().unsigned_abs());
        SharedHandle::new(Kind::Semaphore, self.token, bytemuck::cast(place))
    }

    pub(super) fn open(handle: &SharedHandle) -> Result<Self> {
        let (token, place) = handle.parts(Kind::Semaphore)?;
        let [process, descriptor, ..]: [u32; 16] = bytemuck::cast(place);
        let path = format!("/proc/{process}/fd/{descriptor}");
        let check = |link: &str| {
            let is_ours =
                fs::read_link(link)?.as_os_str() == &*format!("/memfd:{} (deleted)", name(token));
            is_ours
                .then_some(())
                .ok_or(io::Error::from(io::ErrorKind::NotFound))
        };
        let open = || {
            // Check first: opening some other file could block, or wake a device.
            check(&path)?;
            let file = File::options().read(true).write(true).open(&path)?;
            check(&format!("/proc/self/fd/{}", file.as_raw_fd()))?;
            Self::map(file, token)
        };
        open().map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => Error::invalid_state(format!(
                "the semaphore is gone: process {process} has dropped it, has ended, or is in \
                 another PID namespace"
            )),
            _ => Error::io(
                format!("cannot open the semaphore of process {process}"),
                cause,
            ),
        })
    }

    fn map(file: File, token: u64) -> io::Result<Self> {
        let descriptor = file.as_raw_fd();
        // SAFETY: the command takes nothing.
        let seals = checked(unsafe { libc::fcntl(descriptor, libc::F_GET_SEALS) })?;
        if seals & SEALS != SEALS || file.metadata()?.len() != BYTES as u64 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let (access, anywhere) = (libc::PROT_READ | libc::PROT_WRITE, ptr::null_mut());
        // SAFETY: a new mapping, at an address of the kernel's choice.
        match unsafe { libc::mmap(anywhere, BYTES, access, libc::MAP_SHARED, descriptor, 0) } {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            address => Ok(Self {
                address: Handle::new(address),
                file,
                token,
            }),
        }
    }
}

impl Drop for SharedPage {
    fn drop(&mut self) {
        // A forked child may not have inherited the mapping, and have something else there.
        if !crate::runtime::is_forked() {
            // SAFETY: the mapping is ours, and nothing refers to it any more.
            unsafe { libc::munmap(self.address.get(), BYTES) };
        }
    }
}
