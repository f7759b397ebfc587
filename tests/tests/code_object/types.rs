//! The types of kernels' parameters. Expected values are from the source and C++'s layout rules.

use object::{Object, ObjectSection};
use rocm_safe::code_object::{CodeObject, Type, TypeKind};
use rocm_safe::hip::{Compiled, Program};

const SOURCE: &str = r#"
#include <hip/hip_bfloat16.h>
typedef float real;
enum class Mode : short { Fast, Exact };
struct Base { char tag; };
struct Node : Base { static int count; Node* next; double weights[2][3]; int low : 3; };
struct Declared;
extern "C" __global__ void plain(const real* __restrict__ x, Mode mode, bool, uint8_t n, void* any) {}
extern "C" __global__ void numbers(__half h, hip_bfloat16* b, const float4* v, char* const c) {}
extern "C" __global__ void structs(Node node, Declared* unknown, float** rows) {}
namespace math { template <typename T> __global__ void fill(T* out, T value) { *out = value; } }
template __global__ void math::fill(double*, double);"#;

/// `-g` changes this kernel's machine code on ROCm 6.3 and 7.2.
const SENSITIVE: &str = r#"
extern "C" __global__ void attend(const float* q, const float* k, float* out, unsigned tokens) {
    float highest = -INFINITY, total = 0, sums[8] = {};
    for (unsigned token = 0; token < tokens; token++) {
        float score = 0;
        for (int i = 0; i < 8; i++) score += q[threadIdx.x * 8 + i] * k[token * 8 + i];
        float next = fmaxf(highest, score), kept = expf(highest - next), weight = expf(score - next);
        for (int i = 0; i < 8; i++) sums[i] = sums[i] * kept + weight * k[token * 8 + i];
        total = total * kept + weight;
        highest = next;
    }
    for (int i = 0; i < 8; i++) out[threadIdx.x * 8 + i] = sums[i] / total;
}"#;

fn compile(program: Program) -> Compiled {
    program.compile(&"gfx1100".parse().unwrap()).unwrap()
}

fn inner(ty: &Type) -> &Type {
    match ty.kind() {
        TypeKind::Pointer(inner) | TypeKind::Array(inner) => inner,
        other => panic!("{ty} is {other:?}"),
    }
}

fn check_types(code: &CodeObject) {
    let signature = |name| code.kernel(name).unwrap().signature().unwrap();
    assert_eq!(
        signature("plain"),
        "plain(const real* x, Mode mode, bool, uint8_t n, void* any)"
    );
    assert_eq!(
        signature("numbers"),
        "numbers(__half h, hip_bfloat16* b, const float4* v, char* const c)"
    );
    assert_eq!(
        signature("_ZN4math4fillIdEEvPT_S1_"),
        "_ZN4math4fillIdEEvPT_S1_(double* out, double value)"
    );
    let ty = |name, index: usize| code.kernel(name).unwrap().arguments()[index].ty().unwrap();
    for (ty, kind, size) in [
        (inner(ty("plain", 0)), TypeKind::Float, 4),
        (ty("plain", 1), TypeKind::Signed, 2),
        (ty("plain", 2), TypeKind::Bool, 1),
        (ty("plain", 3), TypeKind::Unsigned, 1),
        (inner(ty("plain", 4)), TypeKind::Opaque, 0),
        (ty("numbers", 0), TypeKind::Float, 2),
        (inner(ty("numbers", 1)), TypeKind::Bfloat16, 2),
        (inner(inner(ty("numbers", 2))), TypeKind::Float, 4),
        (inner(ty("numbers", 3)), TypeKind::Char, 1),
        (inner(ty("structs", 1)), TypeKind::Opaque, 0),
        (inner(inner(ty("structs", 2))), TypeKind::Float, 4),
    ] {
        assert_eq!((ty.kind(), ty.size_bytes()), (&kind, size), "{ty}");
    }
    let TypeKind::Struct(fields) = ty("structs", 0).kind() else {
        panic!("{:?}", ty("structs", 0))
    };
    let fields = fields
        .iter()
        .map(|it| (it.name(), it.offset(), it.ty().name()));
    let expected = [
        ("", 0, "Base"),
        ("next", 8, "Node*"),
        ("weights", 16, "double[2][3]"),
    ];
    assert_eq!(fields.collect::<Vec<_>>(), expected);
}

#[test]
fn types_survive_saving_and_are_read_from_dwarf_too() {
    harness::any_gpu().run(|| {
        let ours = compile(Program::new(SOURCE));
        assert_eq!(ours.log(), "");
        let debug = compile(
            Program::new(SOURCE)
                .option("-g")
                .option("-fstandalone-debug"),
        );
        for (image, name) in [(ours, ".rocm_safe.types"), (debug, ".debug_info")] {
            let image = image.code_object().bytes();
            check_types(&CodeObject::parse(image).unwrap());

            // Damaged types do not keep the code from loading.
            let file = object::read::elf::ElfFile64::<object::LittleEndian>::parse(image).unwrap();
            let (start, size) = file.section_by_name(name).unwrap().file_range().unwrap();
            let mut random = fastrand::Rng::with_seed(1);
            for _ in 0..100 {
                let at = random.u64(start..start + size) as usize;
                let damaged = CodeObject::parse(&crate::edited(image, at, random.u8(..)));
                assert_eq!(damaged.unwrap().kernels().len(), 4);
            }
        }
    });
}

#[test]
fn finding_the_types_does_not_change_the_machine_code() {
    harness::any_gpu().run(|| {
        let typed = compile(Program::new(SENSITIVE));
        let plain = compile(Program::new(SENSITIVE).option("-g0"));
        let section = |code: &Compiled, name| {
            let file = object::read::elf::ElfFile64::<object::LittleEndian>::parse(code.as_ref());
            let file = file.unwrap();
            file.section_by_name(name).unwrap().data().unwrap().to_vec()
        };
        for name in [".text", ".note"] {
            assert_eq!(section(&typed, name), section(&plain, name), "{name}");
        }
        let signature = |code: &Compiled| code.code_object().kernels()[0].signature();
        assert!(signature(&typed).is_some() && signature(&plain).is_none());
    });
}

#[test]
fn code_with_no_debug_information_has_no_types() {
    let triton = include_bytes!("../../data/triton/softmax-gfx90a.co");
    assert_eq!(
        CodeObject::parse(triton).unwrap().kernels()[0].signature(),
        None
    );
}
