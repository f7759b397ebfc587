//! KFD's notifications of resets, faults and thermal throttling. Each listener gets a socket.

use std::ffi::{CStr, c_char, c_int};
use std::io::{ErrorKind, Read, Write};
use std::os::fd::IntoRawFd;
use std::os::unix::net::UnixStream;
use std::sync::Mutex;

use crate::{Errno, lock, topology};

/// `kfd_ioctl_smi_events_args`.
#[repr(C)]
pub struct Listen {
    gpu_id: u32,
    descriptor: c_int,
}

struct Listener {
    gpu_id: u32,
    socket: UnixStream,
    /// Bit n - 1 asks for event n.
    mask: u64,
}

static LISTENERS: Mutex<Vec<Listener>> = Mutex::new(Vec::new());

pub fn listen(request: &mut Listen) -> Result<(), Errno> {
    let gpu_id = topology::gpu(request.gpu_id)?.id;
    let (socket, theirs) = UnixStream::pair().or(Err(libc::EMFILE))?;
    for end in [&socket, &theirs] {
        end.set_nonblocking(true).or(Err(libc::EIO))?;
    }
    request.descriptor = theirs.into_raw_fd();
    let mut listeners = lock(&LISTENERS);
    listeners.retain_mut(Listener::is_open);
    listeners.push(Listener {
        gpu_id,
        socket,
        mask: 0,
    });
    Ok(())
}

impl Listener {
    /// Whether the program still has the socket open. Also applies any event mask that it has
    /// written.
    fn is_open(&mut self) -> bool {
        let mut mask = [0; 8];
        loop {
            match self.socket.read_exact(&mut mask) {
                Ok(()) => self.mask = u64::from_ne_bytes(mask),
                Err(error) => return error.kind() == ErrorKind::WouldBlock,
            }
        }
    }
}

fn notify(gpu_id: u32, event: u32, text: &CStr) {
    let line = [format!("{event:x} ").as_bytes(), text.to_bytes(), b"\n"].concat();
    let bit = 1_u64.checked_shl(event.wrapping_sub(1)).unwrap_or(0);
    let mut listeners = lock(&LISTENERS);
    listeners.retain_mut(Listener::is_open);
    for listener in listeners.iter_mut() {
        if listener.gpu_id == gpu_id && listener.mask & bit != 0 {
            // Like the real driver, drop the message if the listener's queue is full.
            let _ = listener.socket.write(&line);
        }
    }
}

export! {
    [rocm_sim_notify](gpu_id: u32, event: u32, text: *const c_char) -> () =
        notify(gpu_id, event, CStr::from_ptr(text));
}
