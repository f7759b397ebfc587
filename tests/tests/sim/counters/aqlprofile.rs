//! AMD's aqlprofile library, which writes the packets that start, read and stop counters. The
//! declarations follow `hsa_ven_amd_aqlprofile.h`.

use std::ffi::{CStr, c_void};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU64, Ordering::Release};

use hsa_sys::{hsa_agent_t, hsa_queue_t, hsa_status_t};
use rocm_safe::hsa::{self, Signal};

const SUCCESS: hsa_status_t = hsa_status_t::HSA_STATUS_SUCCESS;
const BUFFER_BYTES: u32 = 1 << 20;
const QUEUE_PACKETS: u32 = 64;

#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
pub struct Event {
    pub block: u32,
    pub instance: u32,
    pub number: u32,
}

#[repr(C)]
struct Buffer(*mut c_void, u32);

#[repr(C)]
struct Profile {
    agent: hsa_agent_t,
    kind: u32,
    events: *const Event,
    event_count: u32,
    parameters: *const c_void,
    parameter_count: u32,
    output: Buffer,
    commands: Buffer,
}

#[repr(C)]
struct Sample {
    id: u32,
    // The C struct has a union here, which is aligned to 8 bytes.
    padding: u32,
    event: Event,
    value: u64,
}

/// Counters on the first GPU, with a queue of their own. Nothing is freed.
pub struct Counters {
    profile: Profile,
    queue: *mut hsa_queue_t,
}

impl Counters {
    pub fn new(events: Vec<Event>) -> Self {
        let handle = hsa::gpus().unwrap()[0].as_raw();
        let (agent, mut queue) = (hsa_agent_t { handle }, null_mut());
        let raw = hsa_sys::load().unwrap();
        // SAFETY: the agent is a GPU, and there is no callback.
        let status = unsafe {
            raw.hsa_queue_create(agent, QUEUE_PACKETS, 0, None, null_mut(), 0, 0, &mut queue)
        };
        assert_eq!(status, Ok(SUCCESS));
        let profile = Profile {
            agent,
            kind: 0,
            event_count: events.len() as u32,
            events: events.leak().as_ptr(),
            parameters: null(),
            parameter_count: 0,
            output: pinned(),
            commands: pinned(),
        };
        Self { profile, queue }
    }

    pub fn start(&mut self) {
        self.submit(c"hsa_ven_amd_aqlprofile_start");
    }

    pub fn stop(&mut self) {
        self.submit(c"hsa_ven_amd_aqlprofile_stop");
    }

    /// A value for each instance of each event.
    pub fn read(&mut self) -> Vec<(Event, u64)> {
        type Values = Vec<(Event, u64)>;
        type Each = extern "C" fn(u32, &Sample, &mut Values) -> hsa_status_t;
        type Iterate = unsafe extern "C" fn(&Profile, Each, &mut Values) -> hsa_status_t;
        extern "C" fn each(_: u32, sample: &Sample, values: &mut Values) -> hsa_status_t {
            values.push((sample.event, sample.value));
            SUCCESS
        }
        self.submit(c"hsa_ven_amd_aqlprofile_read");
        let mut values = Values::new();
        // SAFETY: this is the function's type, and the GPU has finished with the buffers.
        let status = unsafe {
            let iterate: Iterate = function(c"hsa_ven_amd_aqlprofile_iterate_data");
            iterate(&self.profile, each, &mut values)
        };
        assert_eq!(status, SUCCESS);
        values
    }

    /// Has this function of the library write a packet, and waits until the GPU has run it.
    fn submit(&mut self, writer: &CStr) {
        type Write = unsafe extern "C" fn(&mut Profile, &mut [u64; 8]) -> hsa_status_t;
        let (mut packet, done) = ([0; 8], Signal::new(1).unwrap());
        // SAFETY: all three writers have this type.
        let status = unsafe { function::<Write>(writer)(&mut self.profile, &mut packet) };
        assert_eq!(status, SUCCESS, "{writer:?}");
        packet[7] = done.as_raw();
        let raw = hsa_sys::load().unwrap();
        // SAFETY: the queue is ours and empty. The header, 0 for a vendor's packet, is stored last.
        unsafe {
            let index = raw
                .hsa_queue_add_write_index_relaxed(self.queue, 1)
                .unwrap();
            let ring = (*self.queue).base_address.cast::<u64>();
            let slot = ring.add(index as usize % (*self.queue).size as usize * 8);
            slot.add(1).copy_from(packet[1..].as_ptr(), 7);
            AtomicU64::from_ptr(slot).store(packet[0], Release);
            raw.hsa_signal_store_screlease((*self.queue).doorbell_signal, index as i64)
                .unwrap();
        }
        done.wait().unwrap();
    }
}

/// Zeroed host memory that the GPU can reach.
fn pinned() -> Buffer {
    let (mut start, bytes) = (null_mut(), BUFFER_BYTES as usize);
    // SAFETY: only the bytes that were allocated are written.
    unsafe {
        let status = hip_sys::load().unwrap().hipHostMalloc(&mut start, bytes, 0);
        assert_eq!(status, Ok(hip_sys::hipError_t::hipSuccess));
        start.write_bytes(0, bytes);
    }
    Buffer(start, BUFFER_BYTES)
}

/// # Safety
/// `F` is the pointer type of the library's function of this name.
unsafe fn function<F>(name: &CStr) -> F {
    // SAFETY: both names are C strings, and the caller vouches for `F`.
    unsafe {
        let library = libc::dlopen(c"libhsa-amd-aqlprofile64.so.1".as_ptr(), libc::RTLD_NOW);
        assert!(!library.is_null(), "{:?}", CStr::from_ptr(libc::dlerror()));
        let address = libc::dlsym(library, name.as_ptr());
        assert!(!address.is_null(), "aqlprofile has no {name:?}");
        std::mem::transmute_copy(&address)
    }
}
