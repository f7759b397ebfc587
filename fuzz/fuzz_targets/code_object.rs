//! Code objects and bundles.

#![no_main]

use rocm_safe::code_object::CodeObject;
use rocm_safe::occupancy::Calculator;

const ID: &[u8] = b"hipv4-amdgcn-amd-amdhsa--gfx90a";

/// A bundle of one entry, so that seeds that are code objects reach the bundle reader too.
fn bundle(code: &[u8]) -> Vec<u8> {
    let table = [1, 56 + ID.len(), code.len(), ID.len()].map(|n| (n as u64).to_le_bytes());
    [b"__CLANG_OFFLOAD_BUNDLE__", table.as_flattened(), ID, code].concat()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let device = "gfx90a:xnack-".parse().unwrap();
    if let Ok(code) = CodeObject::for_target(&bundle(bytes), &device) {
        assert_eq!(code.bytes(), bytes);
    }
    if let Ok(code) = CodeObject::for_target(bytes, &device) {
        let target = code.target();
        assert!(target.runs_on(&device) || (target.is_generic() && target.major() == 9));
    }
    for code in CodeObject::all(bytes).unwrap_or_default() {
        for kernel in code.kernels() {
            assert_eq!(code.kernel(kernel.name()).unwrap(), kernel);
            #[cfg(fuzzing)]
            std::hint::black_box(code.fuzz_syncs_grid(kernel));
            let mut end = 0;
            for argument in kernel.arguments() {
                assert!(argument.offset() >= end);
                end = argument.offset() + argument.size_bytes();
            }
            assert!(end <= kernel.kernarg_bytes());
            let best = Calculator::for_kernel(code.target(), kernel)
                .and_then(|calculator| calculator.best_block_size(104, 0, None));
            if let Ok(best) = best {
                assert!((1..=kernel.max_block_size()).contains(&best.block_size()));
            }
        }
    }
});
