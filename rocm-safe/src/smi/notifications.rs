//! The driver's messages about resets, faults and heat.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::time::{Duration, Instant};

use super::fault::Raw;
use super::sysfs::{accounts, fdinfo};
use super::{Device, NotificationKind};
use crate::error::Detail;
use crate::runtime::startup;
use crate::{Error, Result};

/// `AMDKFD_IOC_SMI_EVENTS`. It takes a GPU's id, and gives a descriptor beside it.
const LISTEN: u32 = 0xc008_4b1f;
/// The size of the driver's queue for one listener.
const QUEUE: usize = 8192;

record! {
    /// Something that happened to a GPU.
    #[doc(alias("rsmi_evt_notification_data_t", "amdsmi_evt_notification_data_t"))]
    Notification {
        /// The GPU.
        device: Device,
        /// What happened.
        kind: NotificationKind,
        /// The process whose kernel faulted, by its id on the host. The driver names a thread, so
        /// this is `None` if the process ended before the notification was received. In a container
        /// it is also `None` unless that thread is the main one.
        pid: Option<u32>,
        ..
        message: String,
    }
}

impl Notification {
    /// The driver's own words, in which numbers are hexadecimal: `THREAD:NAME` for a fault,
    /// `REASONS:COUNT` for throttling, and for a reset its number and perhaps its cause.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The thread that the driver names in a VM fault, by its id on the host.
    pub fn thread_id(&self) -> Option<u32> {
        let (id, _) = self.message.split_once(':')?;
        let id = u32::from_str_radix(id, 16).ok();
        id.filter(|_| self.kind == NotificationKind::VmFault)
    }

    /// A line is the event's number, from 1, and the message.
    pub(super) fn parse(device: Device, line: &str) -> Option<Self> {
        let (number, message) = line.split_once(' ')?;
        let place = usize::from_str_radix(number, 16).ok()?.checked_sub(1)?;
        let mut news = Self {
            device,
            pid: None,
            kind: *NotificationKind::ALL.get(place)?,
            message: message.trim_end().to_owned(),
        };
        news.pid = news.thread_id().and_then(process_of);
        Some(news)
    }
}

fn process_of(thread: u32) -> Option<u32> {
    // A process has the id of its main thread.
    if accounts::pids().is_ok_and(|pids| pids.contains(&thread)) {
        return Some(thread);
    }
    fdinfo::has_host_pids().then(|| fdinfo::process_of(thread))?
}

/// Receives the notifications of some GPUs, from when it is made until it is dropped.
///
/// Each listener gets every notification. The driver queues about a hundred for each GPU, and
/// drops those that do not fit. From Linux 7.3, other processes' faults need `CAP_SYS_ADMIN`.
///
/// This is the only part of `smi` that opens `/dev/kfd`. The kernel then counts the process as a
/// user of the GPUs until it exits, even after the drop, and refuses to repartition them. Listen in
/// a process of its own if that matters.
///
/// ```no_run
/// use std::time::Duration;
/// use rocm_safe::smi::{self, Listener};
///
/// let mut listener = Listener::new(smi::devices()?)?;
/// while let Some(news) = listener.wait(Duration::from_millis(10))? {
///     println!("{}: {} ({})", news.device(), news.kind(), news.message());
///     if let Some(pid) = news.pid() {
///         println!("  a kernel of process {pid} faulted");
///     }
/// }
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Debug)]
#[doc(alias("rsmi_event_notification_stop", "amdsmi_stop_gpu_event_notification"))]
pub struct Listener {
    queues: Vec<(Device, File)>,
    received: VecDeque<Notification>,
}

impl Listener {
    /// Starts to listen. Unlike a reading, this needs access to `/dev/kfd`.
    ///
    /// [`Listener`] has an example.
    ///
    /// # Errors
    /// [`Error::NoDriver`] or [`Error::PermissionDenied`] without that access,
    /// [`Error::InvalidArgument`] for no devices, and otherwise as a reading of a [`Device`].
    #[doc(alias("rsmi_event_notification_init", "rsmi_event_notification_mask_set"))]
    #[doc(alias(
        "amdsmi_init_gpu_event_notification",
        "amdsmi_set_gpu_event_notification_mask"
    ))]
    pub fn new(devices: impl IntoIterator<Item = Device>) -> Result<Self> {
        let kfd = startup::open_kfd(Detail::new)?;
        let mut queues: Vec<(Device, File)> = Vec::new();
        for device in devices {
            if queues.iter().all(|(known, _)| *known != device) {
                let queue = device.read("notifications", |reader| {
                    reader.check_present()?;
                    listen(&kfd, reader.location.node()?.gpu_id)
                });
                queues.push((device, queue?));
            }
        }
        if queues.is_empty() {
            return Err(Error::invalid_argument("a listener needs at least one GPU"));
        }
        let received = VecDeque::new();
        Ok(Self { queues, received })
    }

    /// The next notification, or `None` if none comes within `timeout`. With zero it only looks.
    ///
    /// [`Listener`] has an example.
    ///
    /// # Errors
    /// [`Error::Io`] if the driver's queue cannot be read.
    #[doc(alias("rsmi_event_notification_get", "amdsmi_get_gpu_event_notification"))]
    pub fn wait(&mut self, timeout: Duration) -> Result<Option<Notification>> {
        let start = Instant::now();
        while self.received.is_empty() {
            let left = timeout.saturating_sub(start.elapsed());
            self.receive(left)
                .map_err(|cause| Error::io("cannot read notifications", cause))?;
            if left.is_zero() {
                break;
            }
        }
        Ok(self.received.pop_front())
    }

    /// May return early with nothing.
    fn receive(&mut self, timeout: Duration) -> io::Result<()> {
        let entry = |(_, queue): &(Device, File)| libc::pollfd {
            fd: queue.as_raw_fd(),
            events: libc::POLLIN,
            revents: 0,
        };
        let mut entries: Vec<_> = self.queues.iter().map(entry).collect();
        let milliseconds = timeout
            .as_nanos()
            .div_ceil(1_000_000)
            .try_into()
            .unwrap_or(i32::MAX);
        // SAFETY: the count is that of the entries.
        if unsafe { libc::poll(entries.as_mut_ptr(), entries.len() as _, milliseconds) } < 0 {
            return again(io::Error::last_os_error());
        }
        let ready = self
            .queues
            .iter_mut()
            .zip(entries)
            .filter(|(_, entry)| entry.revents != 0);
        for ((device, queue), _) in ready {
            let mut bytes = [0; QUEUE];
            let length = match queue.read(&mut bytes) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(length) => length,
                Err(cause) => again(cause).map(|()| 0)?,
            };
            let text = String::from_utf8_lossy(&bytes[..length]);
            self.received.extend(
                text.lines()
                    .filter_map(|line| Notification::parse(*device, line)),
            );
        }
        Ok(())
    }
}

/// Ignores the errors that only mean "try again".
fn again(cause: io::Error) -> io::Result<()> {
    let is_temporary = matches!(cause.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock);
    is_temporary.then_some(()).ok_or(cause)
}

fn listen(kfd: &File, gpu_id: u32) -> Raw<File> {
    let mut arguments = [gpu_id, 0];
    // SAFETY: the request takes two 32-bit numbers, and on success the second is a new descriptor.
    let mut queue = unsafe {
        if libc::ioctl(kfd.as_raw_fd(), LISTEN as _, arguments.as_mut_ptr()) != 0 {
            return Err(io::Error::last_os_error().into());
        }
        libc::fcntl(arguments[1] as i32, libc::F_SETFD, libc::FD_CLOEXEC);
        File::from_raw_fd(arguments[1] as i32)
    };
    let mask = (1_u64 << NotificationKind::ALL.len()) - 1;
    queue.write_all(&mask.to_ne_bytes())?;
    Ok(queue)
}
