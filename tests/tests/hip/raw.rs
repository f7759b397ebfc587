//! Sharing a process, and handles, with code that calls HIP itself.

use std::ptr;

use rocm_safe::code_object::CodeObject;
use rocm_safe::hip::sys::{self, hipError_t};
use rocm_safe::hip::{DeviceBuffer, Event, EventFlags, Module, Priority, Stream, StreamFlags};

use crate::support::*;

/// Calls HIP as other code would.
macro_rules! hip {
    ($function:ident($($argument:expr),*)) => {
        // SAFETY: each use passes live handles and pointers to locals.
        unsafe { sys::load().unwrap().$function($($argument),*) }.unwrap()
    };
}

const OK: hipError_t = hipError_t::hipSuccess;

fn current_device() -> i32 {
    let mut ordinal = -1;
    assert_eq!(hip!(hipGetDevice(&mut ordinal)), OK);
    ordinal
}

#[test]
fn another_current_device_does_no_harm_and_is_left_as_it_was() {
    simulated().run(|| {
        for (ours, theirs) in [(0, 1), (1, 0)] {
            let module = module(gpu(ours));
            assert_eq!(hip!(hipSetDevice(theirs)), OK);
            let function = module.function("store").unwrap();
            assert_eq!(function.active_blocks(256, 0).unwrap(), 8);
            let stream = gpu(ours).default_stream();
            let mut counter = module.global::<u32>(&stream, "counter").unwrap();
            store(&function, &stream, counter.view_mut(), 1);
            assert_eq!(stream.download(&counter).unwrap(), [1; 2]);
            assert!(stream.alloc::<u8>(1 << 50).is_err());
            assert_eq!(current_device(), theirs);
            drop((module, function, counter));
            assert_eq!(current_device(), theirs);
        }
    });
}

#[test]
fn the_current_device_may_change_between_two_launches() {
    simulated().run(|| {
        let mix = kernel(gpu(0), "mix");
        let blocking = gpu(0).create_stream_with(StreamFlags::empty(), Priority::Normal);
        let [created] = streams(gpu(0));
        for stream in [created, blocking.unwrap(), gpu(0).default_stream()] {
            let input = stream.upload(&[1u32]).unwrap();
            let mut out = stream.alloc_zeroed::<u32>(1).unwrap();
            for theirs in [0, 1, 1, 0] {
                assert_eq!(hip!(hipSetDevice(theirs)), OK);
                // SAFETY: the kernel reads and writes one element.
                unsafe { mix.launch(&stream, threads(1), (&input, &mut out, 0u32, 1u32)) }.unwrap();
                assert_eq!(hip!(hipGetLastError()), OK);
                assert_eq!(current_device(), theirs);
            }
            // Each launch ran once.
            assert_eq!(stream.download(&out).unwrap(), [27 + 9 + 3 + 1]);
        }
    });
}

#[test]
fn a_handled_error_does_not_stay_in_the_last_error_slot() {
    simulated().run(|| {
        let (nothing, [stream]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        assert!(stream.alloc::<u8>(1 << 50).is_err());
        assert_eq!(hip!(hipGetLastError()), OK);
        let _hold = stall(&stream, &nothing);
        assert!(!stream.is_complete().unwrap());
        assert_eq!(hip!(hipGetLastError()), OK);
    });
}

#[test]
fn a_library_call_on_our_pointer_is_ordered() {
    simulated().run(|| {
        let (nothing, [home, library]) = (kernel(gpu(0), "nothing"), streams(gpu(0)));
        let mut buffer = home.alloc_zeroed::<u8>(4).unwrap();
        let hold = stall(&home, &nothing);
        home.fill(&mut buffer, 1).unwrap();
        let pointer = buffer
            .slice_mut(2..)
            .unwrap()
            .device_ptr_mut(&library)
            .unwrap();
        assert_eq!(
            hip!(hipMemsetAsync(pointer.cast(), 2, 2, library.as_raw())),
            OK
        );
        blocked_by([hold], || library.synchronize().unwrap());
        assert_eq!(home.download(&buffer).unwrap(), [1, 1, 2, 2]);
    });
}

#[test]
fn handles_come_in_and_go_out() {
    harness::any_gpu().run(|| {
        let image = std::fs::read(image_file(gpu(0))).unwrap();
        let (mut stream, mut memory) = (ptr::null_mut(), ptr::null_mut());
        let (mut module, mut event) = (ptr::null_mut(), ptr::null_mut());
        assert_eq!(hip!(hipStreamCreate(&mut stream)), OK);
        assert_eq!(hip!(hipMalloc(&mut memory, 8)), OK);
        assert_eq!(
            hip!(hipModuleLoadData(&mut module, image.as_ptr().cast())),
            OK
        );
        assert_eq!(hip!(hipEventCreate(&mut event)), OK);
        assert_eq!(hip!(hipEventRecord(event, stream)), OK);
        let code = CodeObject::parse(&image).unwrap();

        // SAFETY: each handle is live, of GPU 0, and idle. What is borrowed outlives the block.
        unsafe {
            let borrowed = Stream::borrow_raw(gpu(0), stream);
            let mut buffer = DeviceBuffer::borrow_raw(&borrowed, memory.cast(), 2);
            let function = Module::from_raw(gpu(0), module, code)
                .function("store")
                .unwrap();
            Event::from_raw(&borrowed, event, EventFlags::empty())
                .synchronize()
                .unwrap();
            store(&function, &borrowed, buffer.view_mut(), 6);
            invalid_state(buffer.into_raw(), "other code");
        }
        // SAFETY: neither was freed above, and we do not use them again but as below.
        let (stream, buffer) = unsafe {
            let stream = Stream::from_raw(gpu(0), stream);
            (
                stream.clone(),
                DeviceBuffer::<u32>::from_raw(&stream, memory.cast(), 2),
            )
        };
        assert_eq!(stream.download(&buffer).unwrap(), [6; 2]);
        assert_eq!(buffer.into_raw().unwrap(), memory.cast());
        assert_eq!(hip!(hipFree(memory)), OK);
    });
}

#[test]
fn memory_is_on_its_streams_gpu_whichever_other_code_has_made_current() {
    simulated().run(|| {
        let (hip, pair) = (sys::load().unwrap(), [0, 1].map(|n| streams::<1>(gpu(n))));
        let free = |ordinal| gpu(ordinal).memory_info().unwrap().free_bytes();
        for (current, wanted) in [(0, 0), (1, 0), (1, 1), (0, 1)] {
            let before = free(wanted);
            // SAFETY: there is such a GPU.
            unsafe { hip.hipSetDevice(current) }.unwrap();
            let _buffer = pair[wanted][0].alloc::<u8>(1 << 30).unwrap();
            assert!(free(wanted) <= before - (1 << 30));
        }
    });
}
