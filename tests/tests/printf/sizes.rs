//! Record sizes, measured on the tree's compiler.

use std::fmt::Write;

use rocm_safe::hip::LaunchConfig;
use rocm_safe::printf::Argument::{self, Bytes, Null, Scalar, String as Text};
use rocm_safe::printf::{Format, Kind};

/// Whether the format is constant; the format; its arguments in C and for the calculator; the size.
const CASES: &[(bool, &str, &str, &[Argument], usize)] = &[
    (true, "Hello World\n", "", &[], 12),
    (
        true,
        "a much longer constant format costs the same",
        "",
        &[],
        12,
    ),
    (true, "", "", &[], 12),
    (true, "100%%", "", &[], 12),
    (true, "%d", ", 7", &[Scalar], 20),
    (true, "%c %hd", ", 'c', (short)7", &[Scalar, Scalar], 28),
    (true, "%f %lf %lld", ", 1.0f, 2.0, 3ll", &[Scalar; 3], 36),
    (true, "%*.*f", ", 8, 2, 1.0", &[Scalar; 3], 36),
    (true, "%p", ", text", &[Text(8)], 20),
    (true, "%u", ", 1, 2, text", &[Scalar, Scalar, Text(8)], 36),
    (true, "%x", ", (__int128)1", &[Bytes(16)], 28),
    (true, "%s", r#", """#, &[Text(0)], 20),
    (true, "%s", r#", "1234567""#, &[Text(7)], 20),
    (true, "%s", r#", "12345678""#, &[Text(8)], 28),
    (true, "%s", ", text", &[Text(8)], 28),
    (true, "%s", ", text + 1", &[Text(7)], 20),
    (true, "%.3s", ", text", &[Text(8)], 28),
    (true, "%20s", r#", "ab""#, &[Text(2)], 20),
    (
        true,
        "%*s %d",
        ", 3, text, 1",
        &[Scalar, Text(8), Scalar],
        44,
    ),
    (true, "%s", ", null", &[Null], 12),
    (false, "", "", &[], 12),
    (false, "1234567", "", &[], 12),
    (false, "12345678", "", &[], 20),
    (false, "value %d\n", ", 7", &[Scalar], 28),
    (false, "%s", ", text", &[Text(8)], 20),
];

/// An allocation of nothing shows how full the buffer is. The kernel empties it in the end, since
/// HIP cannot decode all of these records.
fn source() -> String {
    let (mut formats, mut calls) = (String::new(), String::new());
    for (index, (constant, format, arguments, ..)) in CASES.iter().enumerate() {
        let mut format = format!("{format:?}");
        if !constant {
            writeln!(formats, "__device__ char format{index}[] = {format};").unwrap();
            format = format!("format{index}");
        }
        writeln!(calls, "printf({format}{arguments});").unwrap();
        writeln!(calls, "ends[{index}] = __printf_alloc(0) - start;").unwrap();
    }
    format!(
        r#"typedef __attribute__((address_space(1))) char* Record;
        extern "C" __device__ Record __printf_alloc(unsigned bytes);
        __device__ char text[] = "12345678";
        __device__ char* null;
        {formats}
        extern "C" __global__ void measure(int* ends) {{
            Record start = __printf_alloc(0);
            {calls}
            *(__attribute__((address_space(1))) unsigned*)(start - 8) = 0;
        }}"#
    )
}

#[test]
fn the_calculator_gives_the_sizes() {
    for &(constant, text, _, arguments, bytes) in CASES {
        let format = Format::parse(text).unwrap();
        let format = if constant {
            format
        } else {
            format.at_run_time()
        };
        assert_eq!(format.record_bytes(arguments).unwrap(), bytes, "{text}");
    }
}

#[test]
fn the_compiler_gives_the_sizes() {
    harness::any_gpu().run(|| {
        let module = crate::load(&source(), Kind::Buffered);
        let stream = module.device().default_stream();
        let mut ends = stream.alloc::<u32>(CASES.len()).unwrap();
        let measure = module.function("measure").unwrap();
        // SAFETY: there is an element for each case, and HIP finds no record to decode.
        unsafe { measure.launch(&stream, LaunchConfig::new(1, 1), (&mut ends,)) }.unwrap();
        let mut start = 0;
        for (case, end) in CASES.iter().zip(stream.download(&ends).unwrap()) {
            assert_eq!((end - start) as usize, case.4, "{case:?}");
            start = end;
        }
    });
}
