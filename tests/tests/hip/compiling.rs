//! hiprtc.

use rocm_safe::error::{Library, Reason};
use rocm_safe::hip::{self, Program};
use rocm_safe::{Error, Target};

use crate::support::*;

const EMPTY: &str = r#"extern "C" __global__ void k() {}"#;

fn target(name: &str) -> Target {
    name.parse().unwrap()
}

#[test]
fn headers_options_and_cpp_names_reach_the_compiler() {
    harness::any_gpu().run(|| {
        let source = r#"
            #include "inner/value.h"
            #include "empty.h"
            #warning mind the gap
            namespace math {
            template <typename T> __global__ void put(T* out) { *out = VALUE * SCALE; }
            }"#;
        let compiled = Program::new(source)
            .header("inner/value.h", "#define VALUE 21\r\n")
            .header("empty.h", "")
            .define("SCALE", 2)
            .name_expression("math::put<int>")
            .name_expression(" &math::put<int> ")
            .name_expression("math::put<double>")
            .compile(gpu(0).target().unwrap())
            .unwrap();
        assert!(
            compiled.log().contains("mind the gap"),
            "{}",
            compiled.log()
        );
        let name = compiled.lowered_name("math::put<int>").unwrap();
        assert_eq!(name, "_ZN4math3putIiEEvPT_");
        assert_eq!(compiled.code_object().kernels().len(), 2);
        refused(
            compiled.lowered_name("math::put<char>"),
            "math::put<double>",
        );

        let function = gpu(0)
            .load_module(&compiled)
            .unwrap()
            .function(name)
            .unwrap();
        let [stream] = streams(gpu(0));
        let mut out = stream.alloc_zeroed::<i32>(1).unwrap();
        let one = hip::LaunchConfig::new(1, 1);
        // SAFETY: the kernel writes one `int`.
        unsafe { function.launch(&stream, one, (&mut out,)) }.unwrap();
        assert_eq!(stream.download(&out).unwrap(), [42]);
    });
}

#[test]
fn a_name_expression_may_have_typedefs_and_survives_saving() {
    harness::any_gpu().run(|| {
        let source = "
            template <typename T, unsigned N = 3> __global__ void f(T* out) { *out = N; }
            namespace space { __device__ int counter = 5; }";
        let program = Program::new(source).name_expression("f<uint8_t>");
        let compiled = program.name_expression("space::counter");
        let compiled = compiled.compile(gpu(0).target().unwrap()).unwrap();
        // As `c++filt` spells them.
        let name = |expression| compiled.lowered_name(expression).unwrap();
        assert_eq!(name("f<uint8_t>"), "_Z1fIhLj3EEvPT_");
        assert_eq!(name("space::counter"), "_ZN5space7counterE");
        assert_eq!(compiled.code_object().globals().len(), 1);

        let saved = compiled.code_object().bytes().to_vec();
        let (module, [stream]) = (gpu(0).load_module(saved).unwrap(), streams(gpu(0)));
        let mut out = stream.alloc_zeroed::<u8>(1).unwrap();
        let f = module.function("f<uint8_t>").unwrap();
        // SAFETY: the kernel writes one byte.
        unsafe { f.launch(&stream, hip::LaunchConfig::new(1, 1), (&mut out,)) }.unwrap();
        assert_eq!(stream.download(&out).unwrap(), [3]);
        let counter = module.global::<i32>(&stream, "space::counter").unwrap();
        assert_eq!(stream.download(&counter).unwrap(), [5]);
    });
}

#[test]
fn a_compiler_that_exits_or_aborts_is_an_error() {
    harness::any_gpu().run(|| {
        // HIP's threads are running.
        let _stream = streams::<1>(gpu(0));
        let exits = Program::new(EMPTY).option("-mllvm").option("-no-such-flag");
        let aborts = Program::new("#pragma clang __debug llvm_fatal_error");
        for (program, message) in [(exits, "no-such-flag"), (aborts, "llvm_fatal_error")] {
            let failed = program.option("-g0").compile(&target("gfx90a"));
            let Err(Error::Compile(failure)) = &failed else {
                panic!("{failed:?}")
            };
            assert!(failure.log().contains(message), "{failure}");
        }
        let compiled = hip::compile(EMPTY, &target("gfx90a")).unwrap();
        assert_eq!(compiled.code_object().kernels().len(), 1);
    });
}

#[test]
fn an_error_carries_the_log_and_needs_no_driver() {
    let setup = simulated().edit(|root| std::fs::write(root.join("kfd"), "absent").unwrap());
    setup.run(|| {
        let program = Program::new("\n__global__ void k() { no_such_name; }").file_name("mine.hip");
        let error = program.compile(&target("GFX90A")).unwrap_err();
        assert_eq!(error.status().unwrap().library(), Library::Hiprtc);
        let Error::Compile(failure) = &error else {
            panic!("{error:?}")
        };
        assert!(failure.log().contains("mine.hip:2"), "{error}");
        assert!(error.to_string().contains("no_such_name"), "{error}");

        let option = Program::new(EMPTY).option("--no-such-option");
        let error = option.compile(&target("gfx90a")).unwrap_err();
        assert!(error.to_string().contains("no-such-option"), "{error}");
    });
}

#[test]
fn any_target_name_compiles_or_is_not_supported() {
    simulated().run(|| {
        for name in [
            "gfx9999",
            "gfx90a:bogus+",
            "gfx1100:sramecc+",
            "gfx99-generic",
        ] {
            let error = hip::compile(EMPTY, &target(name)).unwrap_err();
            let Error::NotSupported(why) = &error else {
                panic!("{name}: {error:?}")
            };
            assert_eq!(why.reason(), Reason::Architecture);
            assert!(why.what().contains(name), "{error}");
        }
        let version = hip::version().unwrap();
        match hip::compile(EMPTY, &target("gfx950")) {
            Ok(compiled) => assert_eq!(compiled.code_object().target().processor(), "gfx950"),
            Err(error) => {
                assert!((version.major(), version.minor()) < (6, 4), "{error}");
                assert!(error.is_not_supported() && error.to_string().contains("gfx90a"));
            }
        }
    });
}

#[test]
#[ignore = "slow"]
fn what_would_crash_hiprtc_is_refused() {
    harness::any_gpu().run(|| {
        let compile = |program: Program| program.compile(&target("gfx90a"));
        let empty = || Program::new(EMPTY);
        for option in ["--offload-arch=foo", " --gpu-architecture=foo", "-mcpu=foo"] {
            refused(compile(empty().option(option)), "give the target");
        }
        for name in ["", "../up.h", "/absolute.h"] {
            refused(compile(empty().header(name, "")), "file name");
            refused(compile(empty().file_name(name)), "file name");
        }
        for expression in ["", "&", ")", "k()"] {
            refused(compile(empty().name_expression(expression)), "not the name");
        }
        refused(
            compile(Program::new("a\0b")),
            "the source has a NUL at byte 1",
        );
        refused(compile(empty().option("-D\0")), "NUL");

        // This takes more stack than a Rust thread has.
        let deep = "template <int N> struct Sum { static constexpr int v = Sum<N - 1>::v + 1; };
            template <> struct Sum<0> { static constexpr int v = 0; };
            __global__ void k(int* out) { *out = Sum<1000>::v; }";
        std::thread::scope(|scope| scope.spawn(|| compile(Program::new(deep))).join())
            .unwrap()
            .unwrap();

        let printing = |arguments: &str| {
            let source = format!("__global__ void k(void* p) {{ printf({arguments}); }}");
            compile(Program::new(source).printf(rocm_safe::printf::Kind::Buffered))
        };
        let error = printing(r#""%d %s", 1L, 7"#).unwrap_err();
        assert!(matches!(&error, Error::Compile(why) if why.log().contains("has type 'int'")));
        let sloppy = printing(r#""%llu %s", 1UL, p"#).unwrap();
        assert!(sloppy.log().contains("warning: format"), "{}", sloppy.log());
    });
}
