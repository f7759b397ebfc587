//! Relocatable device code.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use rocm_safe::Error;
use rocm_safe::hip::{Bitcode, Program};

use crate::support::*;

const LIBRARY: &str = "
    __device__ float offset = 0.5f;
    __device__ float root(float x) { return floorf(sqrtf(x)); }";
const KERNEL: &str = "
    extern __device__ float offset;
    __device__ float root(float x);
    template <typename T> __global__ void apply(T* x) { x[threadIdx.x] = root(x[threadIdx.x]) + offset; }";

#[test]
fn sources_are_linked_and_what_does_not_link_is_an_error() {
    harness::any_gpu().run(|| {
        let (device, target) = (gpu(0), gpu(0).target().unwrap());
        let library = Program::new(LIBRARY).compile_bitcode(target).unwrap();
        let kernel = Program::new(KERNEL).name_expression("apply<float>");
        let kernel = kernel.compile_bitcode(target).unwrap();
        // SAFETY: the bytes are whole, and are for that target.
        let kernel = unsafe { Bitcode::from_bytes(kernel.bytes(), target) }.unwrap();
        // SAFETY: the bytes are whole, and are for that target.
        let saved = unsafe { Bitcode::from_bytes(library.bytes(), target) }.unwrap();

        for (inputs, name) in [(&[&kernel][..], "root"), (&[&kernel, &library, &saved], "")] {
            let failed = device.link(inputs);
            assert!(matches!(&failed, Err(Error::Compile(it)) if it.log().contains("none of them or in two") && it.log().contains(name)), "{failed:?}");
        }
        let linked = device.link(&[&saved, &kernel]).unwrap();
        let (module, [stream]) = (device.load_module(&linked).unwrap(), streams(device));
        let apply = module.function(linked.lowered_name("apply<float>").unwrap()).unwrap();
        let signature = apply.kernel().signature().unwrap();
        assert!(signature.ends_with("(float* x)"), "{signature}");
        let mut x = stream.upload(&[10.0f32; 64]).unwrap();
        // SAFETY: there is a float for each thread.
        unsafe { apply.launch(&stream, threads(64), (&mut x,)) }.unwrap();
        assert_eq!(stream.download(&x).unwrap(), [3.5; 64]);

        refused(device.link(&[]), "no bitcode");
        refused(Program::new(LIBRARY).option("-fgpu-rdc").compile(target), "compile_bitcode");
        // SAFETY: neither is linked.
        unsafe {
            let other = Bitcode::from_bytes(library.bytes(), &"gfx803".parse().unwrap()).unwrap();
            refused(device.link(&[&kernel, &other]), "input 2 is for gfx803");
            let code = Bitcode::from_bytes(linked.as_ref(), target);
            assert!(matches!(code, Err(Error::InvalidImage(_))), "{code:?}");
        }
        assert!(matches!(device.load_module(library.bytes()), Err(Error::InvalidImage(_))));
    });
}

#[test]
fn an_installation_without_hips_plain_name_is_told_what_to_add() {
    let name = format!("versioned-names-{}", harness::tree().name());
    let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::create_dir_all(root.join("lib")).unwrap();
    for entry in fs::read_dir(harness::tree().lib_dir()).unwrap() {
        let entry = entry.unwrap();
        let link = root.join("lib").join(entry.file_name());
        if entry.file_name() != "libamdhip64.so" && link.symlink_metadata().is_err() {
            symlink(entry.path(), link).unwrap();
        }
    }
    simulated().env("ROCM_PATH", &root).run(|| {
        // SAFETY: it is refused before LLVM sees it.
        let input = unsafe { Bitcode::from_bytes(*b"BC\xc0\xde", gpu(0).target().unwrap()) };
        let error = gpu(0).link(&[&input.unwrap()]).unwrap_err();
        assert!(matches!(error, Error::NotSupported(_)), "{error}");
        assert!(
            error.to_string().contains("lib/libamdhip64.so a link"),
            "{error}"
        );
    });
}
