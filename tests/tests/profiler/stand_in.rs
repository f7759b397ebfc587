//! The stand-in, through the raw bindings. It must really have the traps that the other tests show
//! the safe crate to avoid.

// Each test is a run of C calls with valid pointers.
#![allow(clippy::undocumented_unsafe_blocks)]

use std::ffi::{c_char, c_int, c_void};
use std::os::unix::process::ExitStatusExt;
use std::ptr::{null, null_mut};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use harness::Setup;
use rocprofiler_sys::*;

use crate::support::*;

type Status = rocprofiler_status_t;
type Context = rocprofiler_context_id_t;

fn sdk() -> &'static Rocprofiler {
    unsafe { rocprofiler_sys::load() }.unwrap()
}

macro_rules! code {
    ($function:ident($($argument:expr),*)) => {
        unsafe { sdk().$function($($argument),*) }.unwrap().0
    };
}

/// Registers as a tool would, and runs `prepare` with a new context.
pub fn configure(prepare: fn(Context)) -> Context {
    static PREPARE: Mutex<Option<fn(Context)>> = Mutex::new(None);
    static FIRST: AtomicU64 = AtomicU64::new(0);
    extern "C" fn initialize(_: Option<rocprofiler_client_finalize_t>, _: *mut c_void) -> c_int {
        let context = new_context();
        FIRST.store(context.handle, SeqCst);
        PREPARE.lock().unwrap().unwrap()(context);
        0
    }
    extern "C" fn tool(
        _: u32,
        _: *const c_char,
        _: u32,
        _: *mut rocprofiler_client_id_t,
    ) -> *mut rocprofiler_tool_configure_result_t {
        Box::leak(Box::new(rocprofiler_tool_configure_result_t {
            initialize: Some(initialize),
            ..Default::default()
        }))
    }
    *PREPARE.lock().unwrap() = Some(prepare);
    assert_eq!(code!(rocprofiler_force_configure(tool)), 0);
    assert_eq!(code!(rocprofiler_force_configure(tool)), 16);
    assert_eq!(
        code!(rocprofiler_create_context(&mut Context::default())),
        16
    );
    let handle = FIRST.load(SeqCst);
    Context { handle }
}

fn new_context() -> Context {
    let mut context = Context::default();
    assert_eq!(code!(rocprofiler_create_context(&mut context)), 0);
    context
}

fn first_gpu() -> rocprofiler_agent_id_t {
    unsafe extern "C" fn pick(
        _: rocprofiler_agent_version_t,
        agents: *mut *const rocprofiler_agent_v0_t,
        count: usize,
        out: *mut c_void,
    ) -> Status {
        let mut agents = (0..count).map(|index| unsafe { **agents.add(index) });
        unsafe { *out.cast() = agents.find(|agent| agent.gpu_id != 0).unwrap().id };
        Status::ROCPROFILER_STATUS_SUCCESS
    }
    let mut id = rocprofiler_agent_id_t::default();
    let (version, out) = (rocprofiler_agent_version_t(1), (&raw mut id).cast());
    assert_eq!(
        code!(rocprofiler_query_available_agents(version, pick, 313, out)),
        18
    );
    assert_eq!(
        code!(rocprofiler_query_available_agents(version, pick, 312, out)),
        0
    );
    id
}

/// The configuration that the next start is given. With 0, the setter is not called.
static CONFIG: AtomicU64 = AtomicU64::new(0);

fn count_on(context: Context) {
    unsafe extern "C" fn service(
        context: Context,
        _: rocprofiler_agent_id_t,
        set: rocprofiler_device_counting_agent_cb_t,
        _: *mut c_void,
    ) {
        let handle = CONFIG.load(SeqCst);
        if handle != 0 {
            unsafe { set(context, rocprofiler_counter_config_id_t { handle }) };
        }
    }
    let (buffer, gpu) = (Default::default(), first_gpu());
    let code = code!(rocprofiler_configure_device_counting_service(
        context,
        buffer,
        gpu,
        service,
        null_mut()
    ));
    assert_eq!(code, 0);
}

/// Starts counting one of gfx90a's counters, whose id is its row in the table.
fn start(context: Context, counter: &str) -> u32 {
    let table = rows(include_str!("../../data/native-counters.tsv"));
    let row = table.iter().position(|row| row[..2] == [counter, "gfx90a"]);
    let handle = row.unwrap() as u64;
    let (mut id, mut config) = (rocprofiler_counter_id_t { handle }, Default::default());
    assert_eq!(
        code!(rocprofiler_create_counter_config(
            first_gpu(),
            &mut id,
            1,
            &mut config
        )),
        0
    );
    CONFIG.store(config.handle, SeqCst);
    code!(rocprofiler_start_context(context))
}

/// The status, the count that comes back, and the sum.
fn sample(context: Context, mut count: usize) -> (u32, usize, f64) {
    let mut records = [rocprofiler_counter_record_t::default(); 64];
    let (data, out) = (Default::default(), records.as_mut_ptr());
    let code = code!(rocprofiler_sample_device_counting_service(
        context, data, 0, out, &mut count
    ));
    (code, count, records.iter().map(|r| r.counter_value).sum())
}

fn hsa_init() -> &'static hsa_sys::Hsa {
    let hsa = hsa_sys::load().unwrap();
    assert_eq!(unsafe { hsa.hsa_init() }.unwrap().0, 0);
    hsa
}

#[test]
fn a_late_configuration_succeeds_and_cannot_count() {
    with_sdk().run(|| {
        hsa_init();
        let context = configure(count_on);
        assert_eq!(start(context, "SQ_WAVES"), 22);
        assert_eq!(start(context, "SQ_WAVES"), 0);
        assert_eq!(sample(context, 64).0, 22);
    });
}

#[test]
fn counting_misleads_as_the_sdk_does() {
    with_sdk().run(|| {
        let first = configure(|first| [first, new_context()].into_iter().for_each(count_on));
        let handle = first.handle + 1;
        let second = Context { handle };
        let mut saxpy = Saxpy::on(0);
        let mut run = || (saxpy.launch(64), saxpy.stream.synchronize().unwrap());
        run();

        assert_eq!(code!(rocprofiler_start_context(first)), 0);
        assert_eq!(sample(first, 64), (0, 0, 0.0), "the setter was not called");
        assert_eq!(code!(rocprofiler_stop_context(first)), 0);
        assert_eq!(code!(rocprofiler_stop_context(first)), 2);
        assert_eq!(sample(first, 64).0, 11);

        assert_eq!(start(first, "SQ_INSTS_VALU_FMA_F32"), 0);
        run();
        assert_eq!(sample(first, 0), (29, 0, 0.0));
        assert_eq!(sample(first, 7), (29, 8, 0.0));
        assert_eq!(sample(first, 8), (0, 8, 1.0));

        assert_eq!(start(second, "SQ_WAVES"), 0);
        run();
        assert_eq!(sample(first, 8), (0, 8, 4.0), "the second's waves");
        assert_eq!(code!(rocprofiler_stop_context(second)), 0);
        run();
        assert_eq!(sample(first, 8), (0, 8, 4.0), "frozen");
    });
}

#[track_caller]
fn assert_dies(setup: Setup, signal: c_int, words: &str, body: impl FnOnce()) {
    if let Some(output) = setup.output(body) {
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.signal(), Some(signal), "{stderr}");
        assert!(stderr.contains(words), "{stderr}");
    }
}

#[test]
fn it_aborts_and_crashes_as_the_sdk_does() {
    use libc::{SIGABRT, SIGSEGV};
    let level = with_sdk().env("ROCPROFILER_LOG_LEVEL", "debug");
    assert_dies(level, SIGABRT, "LOG_LEVEL", || _ = sdk());
    let path = with_sdk().env("ROCPROFILER_METRICS_PATH", "/nowhere");
    assert_dies(path, SIGABRT, "counter_defs", || _ = configure(count_on));
    assert_dies(with_sdk(), SIGABRT, "past the last", || {
        extern "C" fn ignore(
            _: rocprofiler_callback_tracing_record_t,
            _: *mut rocprofiler_user_data_t,
            _: *mut c_void,
        ) {
        }
        configure(|context| {
            code!(rocprofiler_configure_callback_tracing_service(
                context,
                22,
                null(),
                0,
                ignore,
                null_mut()
            ));
        });
    });
    assert_dies(with_sdk(), SIGABRT, "hsa_shut_down", || {
        let context = configure(count_on);
        unsafe { hsa_init().hsa_shut_down() }.unwrap();
        start(context, "SQ_WAVES");
    });
    assert_dies(with_sdk(), SIGSEGV, "", || {
        let context = configure(count_on);
        let hsa = hsa_init();
        assert_eq!(start(context, "SQ_WAVES"), 0);
        unsafe { hsa.hsa_shut_down() }.unwrap();
        sample(context, 64);
    });
}
