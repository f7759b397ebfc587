//! What reaches the pipe, and when.

use std::fmt::Write;

use rocm_safe::Error;
use rocm_safe::error::Reason;
use rocm_safe::hip::{Device, LaunchConfig, Module, Stream};
use rocm_safe::printf::Kind;

use crate::{load, printed};

const TWICE: &str = include_str!("../../data/code_objects/printf.hip");
const TWICE_PRINTS: &str = "n: 1, again\nbetween\nn: 2, again\n";
const PARTS: &str = r#"extern "C" __global__ void part(int n) { printf("[%s %d]", "gpu", n); }"#;

fn launch(module: &Module, name: &str, stream: &Stream, n: i32) -> rocm_safe::Result<()> {
    let function = module.function(name)?;
    // SAFETY: these kernels take one integer, and only print.
    unsafe { function.launch(stream, LaunchConfig::new(1, 1), (n,)) }
}

/// No line is finished, so neither side's buffer is emptied by chance.
fn keeps_order(kind: Kind) {
    let output = printed(harness::any_gpu(), || {
        let module = load(PARTS, kind);
        let kernel = module.code_object().kernel("part").unwrap();
        assert_eq!(kernel.printf_kind(), Some(kind));
        let device = module.device();
        let stream = device.create_stream().unwrap();
        for n in 0..4 {
            print!("(host {n})");
            launch(&module, "part", &stream, n).unwrap();
            match n % 2 {
                0 => stream.synchronize().unwrap(),
                _ => device.synchronize().unwrap(),
            }
        }
    });
    let expected = [0, 1, 2, 3].map(|n| format!("(host {n})[gpu {n}]"));
    assert_eq!(output, expected.concat());
}

#[test]
fn hostcall_output_is_in_order_with_rusts() {
    keeps_order(Kind::Hostcall);
}

#[test]
fn buffered_output_is_in_order_with_rusts() {
    keeps_order(Kind::Buffered);
}

#[test]
fn lines_stay_whole_while_rust_prints_too() {
    let source = r#"extern "C" __global__ void lines(int n) {
        for (int i = 0; i < n; i++) printf("device line %d of %d, in several pieces\n", i, n);
    }"#;
    let output = printed(harness::any_gpu(), || {
        let module = load(source, Kind::Hostcall);
        let stream = module.device().create_stream().unwrap();
        launch(&module, "lines", &stream, 300).unwrap();
        while !stream.is_complete().unwrap() {
            println!("host line");
            std::thread::sleep(std::time::Duration::from_micros(200));
        }
        stream.synchronize().unwrap();
    });
    let lines = output.lines().filter(|line| *line != "host line");
    let expected = (0..300).map(|i| format!("device line {i} of 300, in several pieces"));
    assert!(lines.eq(expected), "{output}");
}

#[test]
fn one_format_at_two_call_sites_prints() {
    let output = printed(harness::any_gpu(), || {
        let module = load(TWICE, Kind::Buffered);
        launch(&module, "twice", &module.device().default_stream(), 1).unwrap();
        module.device().synchronize().unwrap();
    });
    assert_eq!(output, TWICE_PRINTS);
}

#[test]
fn two_formats_with_one_hash_are_refused_by_name() {
    harness::on("mi210x2").run(|| {
        let mut image = load(TWICE, Kind::Buffered).code_object().bytes().to_vec();
        let at = image.windows(5).position(|text| text == b"again").unwrap();
        image[at..at + 5].copy_from_slice(b"other");
        let error = Device::new(0).unwrap().load_module(&image).unwrap_err();
        assert!(matches!(error, Error::InvalidImage(_)));
        for part in ["%d, again", "%d, other", "change the text"] {
            assert!(error.to_string().contains(part), "{error}");
        }
    });
}

/// Given the image as compiled, HIP corrupts its heap at lengths of 23, 39, 55 and so on.
#[test]
fn a_format_of_any_length_prints() {
    let lines: Vec<_> = (0..64)
        .chain([1206])
        .map(|n| "z".repeat(n) + "\n")
        .collect();
    let output = printed(harness::any_gpu(), || {
        let mut source = r#"extern "C" __global__ void all(int n) {"#.to_owned();
        for line in &lines {
            write!(source, "printf({line:?});").unwrap();
        }
        source += r#"printf("%d is 7", n); printf("%s: 100%%", "");  printf("7 of %%"); }"#;
        let module = load(&source, Kind::Buffered);
        launch(&module, "all", &module.device().default_stream(), 7).unwrap();
        module.device().synchronize().unwrap();
    });
    assert_eq!(output, lines.concat() + "7 is 7: 100%7 of %");
}

#[test]
fn without_atomics_hostcall_is_refused_and_buffered_prints() {
    let node = harness::on("mi210x2").edit(harness::sim::remove_pcie_atomics);
    let output = printed(node, || {
        let device = Device::new(0).unwrap();
        assert!(!device.supports_printf(Kind::Hostcall).unwrap());
        assert!(device.supports_printf(Kind::Buffered).unwrap());
        let (module, stream) = (load(TWICE, Kind::Hostcall), device.default_stream());
        let Err(Error::NotSupported(error)) = launch(&module, "twice", &stream, 1) else {
            panic!("the launch was not refused as unsupported");
        };
        assert_eq!(error.reason(), Reason::Device);
        assert!(error.why().contains("-mprintf-kind=buffered"), "{error}");
        assert_eq!(Error::NotSupported(error).status(), None);
        assert!(module.function("silent").unwrap().launch_config(1).is_ok());

        launch(&load(TWICE, Kind::Buffered), "twice", &stream, 1).unwrap();
        stream.synchronize().unwrap();
    });
    assert_eq!(output, TWICE_PRINTS);
}

fn graph_prints_or_is_refused(kind: Kind) -> String {
    printed(harness::any_gpu(), || {
        let module = load(PARTS, kind);
        let device = module.device();
        let stream = device.create_stream().unwrap();
        match device.capture(|stream| launch(&module, "part", stream, 5)) {
            Ok(mut graph) => (0..2).for_each(|_| {
                print!("(host)");
                // SAFETY: the kernel only prints.
                unsafe { graph.launch(&stream) }.unwrap();
                stream.synchronize().unwrap();
            }),
            Err(Error::NotSupported(error)) => print!("{error}"),
            Err(error) => panic!("{error}"),
        }
    })
}

#[test]
fn hostcall_prints_from_a_graph() {
    let output = graph_prints_or_is_refused(Kind::Hostcall);
    assert_eq!(output, "(host)[gpu 5](host)[gpu 5]");
}

#[test]
fn buffered_printf_is_refused_in_a_graph() {
    let output = graph_prints_or_is_refused(Kind::Buffered);
    assert!(
        output.contains("not supported") && output.contains("hostcall"),
        "{output}"
    );
}
