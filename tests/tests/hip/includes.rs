//! What `#include` finds.

use std::fs;

use rocm_safe::Error;
use rocm_safe::hip::{self, Compiled, LaunchConfig, Program};

use crate::support::*;

fn compile(program: Program) -> rocm_safe::Result<Compiled> {
    program.compile(gpu(0).target().unwrap())
}

/// What the kernel `k` writes.
fn run(compiled: &Compiled, len: usize) -> Vec<f64> {
    let function = gpu(0).load_module(compiled).unwrap().function("k").unwrap();
    let [stream] = streams(gpu(0));
    let mut out = stream.upload(&vec![2.25; len]).unwrap();
    // SAFETY: each test's kernel stays within the `len` doubles that it is given.
    unsafe { function.launch(&stream, LaunchConfig::new(1, 1), (&mut out,)) }.unwrap();
    stream.download(&out).unwrap()
}

#[test]
fn the_usual_headers_compile_and_are_right() {
    use std::f64::consts;
    let values = [
        ("std::sqrt(float(x))", 1.5),
        ("std::floor(x) + std::abs(-3) + hipBlockDim_x", 6.0),
        ("std::isnan(NAN * x) + std::isinf(HUGE_VAL * x)", 2.0),
        ("std::fpclassify(x) == FP_NORMAL", 1.0),
        ("__half2float(__hmul(half(x), half(2.0f)))", 4.5),
        ("-INFINITY", f64::NEG_INFINITY),
        ("M_PI", consts::PI),
        ("M_LOG2E", consts::LOG2_E),
        ("M_2_SQRTPI", consts::FRAC_2_SQRT_PI),
        ("M_SQRT1_2", consts::FRAC_1_SQRT_2),
        ("FLT_MAX", f32::MAX.into()),
        ("DBL_EPSILON", f64::EPSILON),
        ("INT_MIN", i32::MIN.into()),
        ("UINT_MAX", u32::MAX.into()),
        ("INT64_MIN", i64::MIN as f64),
        ("double(SIZE_MAX)", u64::MAX as f64),
        ("std::uint8_t(257) + std::int16_t(0xffff)", 0.0),
        ("offsetof(float4, z) + sizeof(std::ptrdiff_t)", 16.0),
        ("numeric_limits<float>::lowest()", f32::MIN.into()),
        ("numeric_limits<float>::min()", f32::MIN_POSITIVE.into()),
        ("numeric_limits<double>::infinity()", f64::INFINITY),
        ("numeric_limits<const int8_t>::min()", -128.0),
        ("numeric_limits<uint16_t>::max()", 65535.0),
        ("numeric_limits<int64_t>::min()", i64::MIN as f64),
        ("numeric_limits<uint64_t>::digits10", 19.0),
        ("numeric_limits<bool>::max()", 1.0),
        ("numeric_limits<long double>::max()", f64::MAX),
        (
            "1.0L + numeric_limits<long double>::epsilon() / 2 == 1.0L",
            1.0,
        ),
        ("numeric_limits<__int128>::min()", i128::MIN as f64),
        (
            "numeric_limits<unsigned __int128>::max() % 1000",
            (u128::MAX % 1000) as f64,
        ),
        ("std::is_same<decltype(UINT64_C(1)), uint64_t>::value", 1.0),
    ];
    let headers = "hip/hip_runtime.h hip/hip_fp16.h hip/hip_bfloat16.h hip/hip_vector_types.h \
        hip/hip_cooperative_groups.h stdint.h cstdint inttypes.h cinttypes stddef.h cstddef \
        limits.h climits float.h cfloat limits math.h cmath assert.h cassert stdio.h cstdio \
        stdbool.h type_traits";
    let mut source: String = headers
        .split(' ')
        .map(|name| format!("#include <{name}>\n"))
        .collect();
    source += r#"using std::numeric_limits;
        __global__ void other(int64_t n) { assert(n > 0); printf("%" PRId64, n); }
        extern "C" __global__ void k(double* out) { double x = *out;"#;
    for (index, (expression, _)) in values.iter().enumerate() {
        source += &format!("out[{index}] = {expression};\n");
    }
    harness::any_gpu().run(|| {
        let compiled = compile(Program::new(source + "}").option("-Wall")).unwrap();
        assert_eq!(compiled.log(), "");
        for ((expression, value), found) in values.iter().zip(run(&compiled, values.len())) {
            assert_eq!(found, *value, "{expression}");
        }
    });
}

#[test]
fn the_users_own_headers_and_definitions_win() {
    harness::any_gpu().run(|| {
        let root = tempfile::Builder::new().prefix("with space").tempdir().unwrap();
        for (name, text) in [
            ("a/math.h", "constexpr int A = 1;"),
            ("a/hip/hip_fp16.h", "constexpr int B = 20;"),
            ("b/math.h", "#error the earlier directory has one"),
            ("b/cfloat", "constexpr int C = 300;"),
        ] {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let source = r#"
            #include <math.h>
            #include <hip/hip_fp16.h>
            #include <cfloat>
            #include <limits.h>
            #include <hip/hip_runtime.h>
            extern "C" __global__ void k(double* out) { *out = A + B + C + INT_MAX + uint8_t(0); }"#;
        let program = Program::new(source)
            .include_dir(root.path().join("a"))
            .option(format!("-I{}/b", root.path().display()))
            .header("limits.h", "constexpr int INT_MAX = 4000;");
        assert_eq!(run(&compile(program).unwrap(), 1), [4321.0]);

        let own = r#"constexpr double M_PI = 3; struct uint8_t {};
            extern "C" __global__ void k(double* out) { *out = M_PI; }"#;
        assert_eq!(run(&compile(Program::new(own)).unwrap(), 1), [3.0]);
        refused(compile(Program::new("").include_dir("")), "empty");
    });
}

#[test]
fn the_users_macros_and_system_directories_win() {
    // The compiler itself searches what these name before any `-isystem`.
    let mut setup = simulated().env("CPATH", "");
    if harness::tree().prefix().join("include/hip").is_dir() {
        setup = setup.env("ROCM_PATH", "");
    }
    setup.run(|| {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("hip")).unwrap();
        fs::write(root.path().join("hip/hip_bf16.h"), "#define OWN 5").unwrap();
        let source = r#"#include <hip/hip_bf16.h>
            extern "C" __global__ void k(double* out) {
                out[0] = SIZE_MAX; out[1] = INFINITY; out[2] = M_PI; out[3] = INT8_C(2);
                out[4] = OWN; out[5] = UINT8_MAX;
            }"#;
        // HIP 6.4's compiler names its installation first, whatever the variables say.
        let version = hip::version().unwrap();
        let flag = match (version.major(), version.minor()) {
            (6, 4) => "-I",
            _ => "-isystem",
        };
        let program = Program::new(source)
            .define("SIZE_MAX", 256)
            .option("-DINFINITY")
            .option("-D")
            .option("M_PI=3")
            .define("INT8_C(n)", "n*2")
            .option(format!("{flag}{}", root.path().display()));
        let values = run(&compile(program).unwrap(), 6);
        assert_eq!(values, [256.0, 1.0, 3.0, 4.0, 5.0, 255.0]);
    });
}

#[test]
#[ignore = "slow"]
fn errors_that_our_headers_hide_are_shown() {
    simulated().run(|| {
        let log = |source: &str| match compile(Program::new(source)) {
            Err(Error::Compile(failure)) => failure.log().to_owned(),
            other => panic!("{other:?}"),
        };
        let hidden = log("enum { M_PI };\n#ifndef M_PI\nint x = mistyped;\n#endif");
        let (_, second) = hidden.split_once("without rocm-safe's headers").unwrap();
        assert!(second.contains("'mistyped'"), "{hidden}");
        for start in ["", "double y = M_PI;", "#include <hip/hip_runtime.h>"] {
            let typo = log(&format!("{start}\nint x = mistyped;"));
            assert_eq!(typo.matches("error: ").count(), 1, "{typo}");
        }
    });
}

#[test]
fn the_installations_headers_are_used_or_asked_for() {
    simulated().run(|| {
        let log = |result| match result {
            Err::<Compiled, _>(Error::Compile(failure)) => failure.log().to_owned(),
            other => panic!("{other:?}"),
        };
        let source = r#"#include <hip/hip_bf16.h>
            extern "C" __global__ void k(double* out) {
                *out = __bfloat162float(__float2bfloat16(*out + 0.001f));
            }"#;
        let include = harness::tree().prefix().join("include");
        let result = hip::compile(source, gpu(0).target().unwrap());
        if include.join("hip").is_dir() {
            assert_eq!(run(&result.unwrap(), 1), [2.25]);
            // Debian has the C library's headers there too.
            let named = Program::new(format!("#include <stdint.h>\n{source}")).include_dir(include);
            compile(named).unwrap();
        } else {
            assert!(log(result).contains("Install libamdhip64-dev"));
        }
        let missing = Program::new("#include <rocwmma/none.hpp>").include_dir("no/such");
        let log = log(compile(missing));
        assert!(
            log.contains("librocwmma-dev") && log.contains("no directory no/such"),
            "{log}"
        );
    });
}
