//! The arguments that a framework passes: lists, options, `bool`, addresses in structs, `half`.

use bytemuck::{Pod, Zeroable};
use half::{bf16, f16};
use rocm_safe::hip::{
    self, ArgumentList, DeviceAddress, DeviceBuffer, Function, KernelArgument, LaunchArguments,
    LaunchConfig, Module, PreparedLaunch, Stream,
};

use crate::support::*;

static_assertions::assert_impl_all!(ArgumentList<'static>: Send, Sync);
static_assertions::assert_not_impl_any!(&ArgumentList<'static>: LaunchArguments<()>);

fn kernels() -> Module {
    let compiled = hip::compile(include_str!("arguments.hip"), gpu(0).target().unwrap());
    gpu(0).load_module(compiled.unwrap()).unwrap()
}

fn launch<K>(
    function: &Function,
    stream: &Stream,
    arguments: impl LaunchArguments<K>,
) -> rocm_safe::Result<()> {
    // SAFETY: each test gives its kernel the types and the lengths that one thread needs.
    unsafe { function.launch(stream, LaunchConfig::new(1, 1), arguments) }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Addresses {
    from: DeviceAddress,
    to: DeviceAddress,
}

/// Generic code can build arguments, and pass them on.
unsafe fn _generic<T: Pod>(
    kernel: &PreparedLaunch,
    stream: &Stream,
    value: T,
    other: impl KernelArgument,
) {
    // SAFETY: it is never called.
    unsafe {
        kernel
            .launch(stream, (value, other, DeviceAddress::NULL))
            .unwrap();
        (kernel.launch(stream, (std::num::NonZeroU32::new(1),))).unwrap();
    }
}

#[test]
fn a_hundred_arguments_arrive_directly_prepared_and_from_a_graph() {
    harness::any_gpu().run(|| {
        let (hundred, [stream]) = (kernels().function("hundred").unwrap(), streams(gpu(0)));
        let prepared = hundred.prepare(LaunchConfig::new(1, 1)).unwrap();
        let mut spare = ArgumentList::new();
        for round in 0..3 {
            let expected = Vec::from_iter((0..100).map(|n| n * (round + 2)));
            let input = stream.upload(&expected).unwrap();
            let mut out = stream.alloc_zeroed::<u32>(100).unwrap();
            let mut list = spare.recycle();
            list.push(&mut out);
            for (n, &value) in expected.iter().enumerate().skip(1) {
                match n % 3 {
                    0 => list.push(input.slice(n..).unwrap()),
                    1 => list.push(value as u16),
                    _ => list.push(u64::from(value)),
                };
            }
            assert_eq!(list.len(), 100);
            let mut graph = None;
            match round {
                0 => launch(&hundred, &stream, &mut list).unwrap(),
                // SAFETY: as in `launch`.
                1 => unsafe { prepared.launch(&stream, &mut list) }.unwrap(),
                _ => graph = Some(gpu(0).capture(|stream| launch(&hundred, stream, &mut list))),
            }
            // A graph needs neither the list nor the buffer's owner.
            spare = list.recycle();
            drop(input);
            if let Some(graph) = graph {
                assert_eq!(stream.download(&out).unwrap(), [0; 100]);
                // SAFETY: as in `launch`, and no other thread has the buffers.
                unsafe { graph.unwrap().launch(&stream) }.unwrap();
            }
            assert_eq!(stream.download(&out).unwrap(), expected);
        }
    });
}

#[test]
fn options_bools_halves_and_odd_sizes_arrive() {
    harness::any_gpu().run(|| {
        let (module, [stream]) = (kernels(), streams(gpu(0)));
        let optional = module.function("optional").unwrap();
        let input = stream.upload(&[42u32]).unwrap();
        for (present, expected) in [(true, [7, 42, 5]), (false, [3, 99, 0])] {
            for as_list in [false, true] {
                let mut all = stream.alloc_zeroed::<u32>(3).unwrap();
                let (out, mut spare) = all.split_at_mut(2).unwrap();
                let input = present.then_some(&input);
                let spare = present.then_some(&mut spare);
                if as_list {
                    let mut list = ArgumentList::new();
                    list.push(present).push(input).push(spare).push(out);
                    launch(&optional, &stream, &mut list).unwrap();
                } else {
                    launch(&optional, &stream, (present, input, spare, out)).unwrap();
                }
                assert_eq!(stream.download(&all).unwrap(), expected);
            }
        }

        let mut out = stream.alloc_zeroed::<u32>(4).unwrap();
        let counting = |from: u8| -> [u8; 11] { std::array::from_fn(|n| from + n as u8) };
        let mut list = ArgumentList::new();
        list.push(counting(10)).push(7u8).push(counting(50));
        let odd_sizes = module.function("odd_sizes").unwrap();
        launch(&odd_sizes, &stream, list.push(&mut out)).unwrap();
        assert_eq!(stream.download(&out).unwrap(), [20, 7, 50, 60]);

        let mut x = stream.upload(&[f16::from_f32(1.5)]).unwrap();
        let mut wide = stream.alloc_zeroed::<f32>(1).unwrap();
        let arguments = (
            &mut x,
            f16::from_f32(-2.5),
            bf16::from_f32(384.0),
            &mut wide,
        );
        launch(&module.function("halves").unwrap(), &stream, arguments).unwrap();
        assert_eq!(stream.download(&x).unwrap(), [f16::from_f32(-3.75)]);
        assert_eq!(stream.download(&wide).unwrap(), [384.0]);
    });
}

#[test]
fn a_list_is_checked_as_a_tuple_is() {
    simulated().run(|| {
        let (store, [stream]) = (kernel(gpu(0), "store"), streams(gpu(0)));
        let mut out = stream.alloc_zeroed::<u32>(1).unwrap();
        let mut far = gpu(1).default_stream().alloc_zeroed::<u32>(1).unwrap();
        macro_rules! both_refuse {
            ($words:literal: $($argument:expr),*) => {
                refused(launch(&store, &stream, ($($argument,)*)), $words);
                refused(launch(&store, &stream, ArgumentList::new()$(.push($argument))*), $words);
            };
        }
        let null = None::<&DeviceBuffer<u32>>;
        both_refuse!("takes 3 arguments, but got 2": &mut out, 1u32);
        both_refuse!("takes 3 arguments, but got 4": &mut out, 1u32, 1u32, 1u32);
        both_refuse!("2 must be a value of 4 bytes, but is a value of 1": &mut out, true, 1u32);
        both_refuse!("3 must be a value of 4 bytes, but is a buffer": &mut out, 1u32, null);
        both_refuse!("argument 1 must be a buffer": 0usize, 1u32, 0u32);
        both_refuse!("argument 1 is on": Some(&mut far), 1u32, 1u32);

        let mut list = ArgumentList::new();
        launch(
            &store,
            &stream,
            list.push(DeviceAddress::NULL).push(1).push(0),
        )
        .unwrap();
        list.address_of(&far);
        refused(launch(&store, &stream, &mut list), "`address_of` is on");
        let mut list = list.recycle();
        assert!(list.is_empty());
        launch(&store, &stream, list.push(&mut out).push(9).push(1)).unwrap();
        assert_eq!(stream.download(&out).unwrap(), [9]);
    });
}

#[test]
fn streams_keep_their_order_however_a_buffer_is_passed() {
    simulated().run(|| {
        let (module, [held, writer, reader]) = (kernels(), streams(gpu(0)));
        let [nothing, store_kernel, mix] = ["nothing", "store", "mix"].map(|it| kernel(gpu(0), it));
        let by_struct = module.function("copy_by_struct").unwrap();
        let by_table = module.function("sum_by_table").unwrap();
        for way in ["pushed", "nullable", "struct", "table"] {
            let mut from = held.alloc_zeroed::<u32>(1).unwrap();
            let mut to = writer.alloc_zeroed::<u32>(1).unwrap();
            let address = DeviceAddress::new(from.device_ptr(&held).unwrap());
            let table = writer.upload(&[address; 2]).unwrap();
            gpu(0).synchronize().unwrap();
            let hold = stall(&held, &nothing);
            store(&store_kernel, &held, from.view_mut(), 21);

            let mut list = ArgumentList::new();
            let (function, expected) = match way {
                "pushed" => {
                    list.push(&from).push(&mut to).push(0).push(1);
                    (&mix, 21)
                }
                "nullable" => {
                    list.push(Some(&from));
                    list.push(Some(&mut to)).push(0).push(1);
                    (&mix, 21)
                }
                "struct" => {
                    let (from, to) = (list.address_of(&from), list.address_of(&mut to));
                    list.push(Addresses { from, to });
                    (&by_struct, 21)
                }
                _ => {
                    assert_eq!(list.address_of(&from), address);
                    list.push(&table).push(&mut to);
                    (&by_table, 42)
                }
            };
            launch(function, &writer, &mut list).unwrap();
            let read = blocked_by([hold], || reader.download(&to).unwrap());
            assert_eq!(read, [expected], "{way}");
        }
    });
}
