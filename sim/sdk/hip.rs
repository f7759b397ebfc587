//! Observes the real HIP's calls and kernels through its tracer hook. The real SDK wraps HIP's
//! dispatch table instead.
//!
//! Only launches by `hipModuleLaunchKernel` become dispatches.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::mpsc::{self, Sender};
use std::sync::{LazyLock, Mutex, Once};
use std::time::Duration;

use crate::api::*;

use crate::tracing::{self, Event};
use crate::{agents, dispatches, function, lock, registration, settings};

const HIP: &[&CStr] = &[
    c"libamdhip64.so.5",
    c"libamdhip64.so.6",
    c"libamdhip64.so.7",
];
const OPERATIONS: u32 = 2;
const CALLS: u32 = 3;

/// `hipModuleLaunchKernel`'s arguments, at offset 16 of a call's data.
#[repr(C)]
#[derive(Clone, Copy)]
struct Launch {
    function: usize,
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    stream: usize,
}

#[derive(Default)]
struct Call {
    events: Vec<Event>,
    correlation: u64,
    launch: Option<Launch>,
    /// The GPU of a launch, while kernels are counted.
    agent: Option<rocprofiler_agent_id_t>,
    is_graph: bool,
}

thread_local!(static CALL: RefCell<Vec<Call>> = const { RefCell::new(Vec::new()) });
thread_local!(static IN_OWN_CALL: Cell<bool> = const { Cell::new(false) });

type Dispatch = (
    Event,
    rocprofiler_kernel_dispatch_info_t,
    Option<dispatches::Picked>,
);
static IN_FLIGHT: Mutex<BTreeMap<u64, Dispatch>> = Mutex::new(BTreeMap::new());
static KERNEL_IDS: Mutex<BTreeMap<CString, u64>> = Mutex::new(BTreeMap::new());
static HANDS_OVER: LazyLock<bool> = LazyLock::new(|| settings::hands_over("hip"));

pub fn call_name(id: i32) -> Option<&'static CStr> {
    type Name = unsafe extern "C" fn(u32) -> *const c_char;
    // SAFETY: HIP's signature.
    static NAME: LazyLock<Option<Name>> = LazyLock::new(|| unsafe { function(HIP, c"hipApiName") });
    // SAFETY: it gives a string literal for any id.
    NAME.map(|name| unsafe { CStr::from_ptr(name(id as u32)) })
}

pub fn attach() {
    type Register = unsafe extern "C" fn(unsafe extern "C" fn(u32, u32, *mut u64) -> c_int);
    // SAFETY: HIP's signature, and the hook follows HIP's layouts.
    unsafe {
        if let Some(register) = function::<Register>(HIP, c"hipRegisterTracerCallback") {
            register(hook);
        }
    }
}

unsafe extern "C" fn hook(domain: u32, operation: u32, data: *mut u64) -> c_int {
    // The word of a call's data that holds its enter callback. The exit callback follows it.
    static ENTER: LazyLock<usize> = LazyLock::new(|| {
        // SAFETY: the function is not called.
        let hip5 = unsafe { function::<extern "C" fn()>(&HIP[..1], c"hipInit") };
        if hip5.is_some() { 107 } else { 192 }
    });
    // SAFETY: `data` is a call's data or an activity record, as the domain says.
    unsafe {
        match (domain, operation) {
            _ if registration::finalized() || IN_OWN_CALL.get() => return -1,
            (CALLS, _) => {
                *data = tracing::next_correlation();
                *data.add(*ENTER) = enter as *const c_void as u64;
                *data.add(*ENTER + 1) = exit as *const c_void as u64;
            }
            // HIP 7.2 can read freed memory as it reports a graph's kernels.
            (OPERATIONS, _) if in_graph_launch() => return -1,
            // HIP passes null as it queues a kernel, and 7.2 then calls again with 1.
            (OPERATIONS, 0) if data.addr() <= 1 => enqueue(),
            (OPERATIONS, 0) => complete(*data.cast::<[u64; 6]>()),
            _ => return -1,
        }
    }
    0
}

unsafe extern "C" fn enter(operation: i32, data: *const u64) {
    let mut call = Call::default();
    // SAFETY: the data begins with the correlation id, and has this function's arguments.
    unsafe {
        call.correlation = *data;
        call.is_graph = call_name(operation) == Some(c"hipGraphLaunch");
        if call_name(operation) == Some(c"hipModuleLaunchKernel") {
            call.launch = Some(*data.add(2).cast());
        }
    }
    let counted = call.launch.filter(|_| dispatches::is_active());
    call.agent = counted.and_then(|launch| agent_of(launch.stream));
    if *HANDS_OVER {
        static ANNOUNCE: Once = Once::new();
        let table = rocprofiler_intercept_table_t::ROCPROFILER_HIP_RUNTIME_TABLE;
        ANNOUNCE.call_once(|| registration::announce(table));
        for name in ["HIP_RUNTIME_API", "HIP_RUNTIME_API_EXT"] {
            let mut event = Event::new(name, operation, call.correlation);
            event.enter(&8_u64);
            call.events.push(event);
        }
    }
    // The thread's storage is gone when HIP is called from a destructor.
    let _ = CALL.try_with(|calls| calls.borrow_mut().push(call));
}

fn agent_of(stream: usize) -> Option<rocprofiler_agent_id_t> {
    type Ordinal = unsafe extern "C" fn(usize) -> c_int;
    type Address = unsafe extern "C" fn(*mut u8, c_int, c_int) -> c_int;
    let mut text = [0; 32];
    IN_OWN_CALL.set(true);
    // SAFETY: HIP's signatures. It checks the stream and the ordinal.
    unsafe {
        let ordinal = function::<Ordinal>(HIP, c"hipGetStreamDeviceId").unwrap()(stream);
        function::<Address>(HIP, c"hipDeviceGetPCIBusId").unwrap()(text.as_mut_ptr(), 32, ordinal);
    }
    IN_OWN_CALL.set(false);
    let found = agents::all().iter().find(|agent| {
        let (domain, at) = (agent.raw.domain, agent.raw.location_id);
        let address = format!("{domain:04x}:{:02x}:{:02x}", at >> 8, at >> 3 & 31);
        agent.is_gpu() && text.starts_with(address.as_bytes())
    });
    found.map(|agent| agent.raw.id)
}

extern "C" fn exit(_operation: i32, _data: *const u64) {
    if let Ok(Some(call)) = CALL.try_with(|calls| calls.borrow_mut().pop()) {
        call.events.into_iter().for_each(|e| e.returned(&8_u64));
    }
}

fn in_graph_launch() -> bool {
    CALL.try_with(|calls| calls.borrow().iter().any(|call| call.is_graph)) == Ok(true)
}

fn enqueue() {
    let current = CALL.try_with(|calls| {
        let mut calls = calls.borrow_mut();
        let call = calls.last_mut()?;
        Some((call.correlation, call.launch.take()?, call.agent))
    });
    let Ok(Some((correlation, launch, agent))) = current else {
        return;
    };
    type KernelName = unsafe extern "C" fn(usize) -> *const c_char;
    // SAFETY: HIP's signature, and HIP has just accepted the function.
    let name = unsafe {
        let name = function::<KernelName>(HIP, c"hipKernelNameRef").unwrap();
        CStr::from_ptr(name(launch.function))
    };
    let dim3 = |[x, y, z]: [u32; 3]| rocprofiler_dim3_t { x, y, z };
    let mut ids = lock(&KERNEL_IDS);
    let id = ids.entry(name.to_owned());
    let info = rocprofiler_kernel_dispatch_info_t {
        size: 72,
        agent_id: agent.unwrap_or_default(),
        kernel_id: *id.or_insert_with(|| tracing::load_symbol(name)),
        dispatch_id: tracing::next_correlation(),
        group_segment_size: launch.shared_bytes,
        workgroup_size: dim3(launch.block),
        grid_size: dim3([0, 1, 2].map(|i| launch.grid[i].wrapping_mul(launch.block[i]))),
        ..Default::default()
    };
    drop(ids);
    let event = Event::enqueued(correlation, info);
    let picked = agent.and_then(|_| dispatches::pick(correlation, info));
    lock(&IN_FLIGHT).insert(correlation, (event, info, picked));
}

/// The SDK reports a dispatch from its own thread, often after `hipDeviceSynchronize` returns.
fn complete([_, _, correlation, start, end, node]: [u64; 6]) {
    static LATER: LazyLock<Sender<(Dispatch, u64, u64)>> = LazyLock::new(|| {
        let (sender, receiver) = mpsc::channel::<(Dispatch, u64, u64)>();
        std::thread::spawn(move || {
            while let Ok(first) = receiver.recv() {
                let batch: Vec<_> = [first].into_iter().chain(receiver.try_iter()).collect();
                std::thread::sleep(Duration::from_millis(20));
                for ((event, info, picked), start, end) in batch {
                    picked
                        .into_iter()
                        .for_each(|kernel| kernel.completed(start, end));
                    event.completed(info, start, end);
                }
            }
        });
        sender
    });
    if let Some((event, mut info, picked)) = lock(&IN_FLIGHT).remove(&correlation)
        && !settings::fault("lose-dispatch")
    {
        info.agent_id = agents::all()[node as u32 as usize].raw.id;
        LATER.send(((event, info, picked), start, end)).unwrap();
    }
}
