//! Installations that lack a library, or its code for a GPU.

use rocm_safe::blas::Blas;
use rocm_safe::error::Reason;
use rocm_safe::hip::Device;
use rocm_safe::rand::Generator;
use rocm_safe::{Error, Result};

use crate::support::LIBRARIES;

#[test]
fn an_absent_library_has_a_remedy() {
    harness::on("mi210x2").run(|| {
        let device = Device::new(0).unwrap();
        for (error, file) in [
            (Blas::new(device).unwrap_err(), "rocBLAS (librocblas.so)"),
            (
                Generator::philox(device, 0).unwrap_err(),
                "rocRAND (librocrand.so)",
            ),
        ] {
            assert!(matches!(error, Error::LibraryNotFound(_)), "{error:?}");
            let text = error.to_string();
            assert!(
                text.contains(file) && text.contains("Install it there"),
                "{text}"
            );
        }
    });
}

#[track_caller]
fn unsupported<T: std::fmt::Debug>(result: Result<T>, reason: Reason, words: &[&str]) {
    let Err(Error::NotSupported(error)) = &result else {
        panic!("{result:?}");
    };
    assert_eq!(error.reason(), reason, "{error}");
    assert!(words.iter().all(|it| error.why().contains(it)), "{error}");
}

#[test]
#[ignore = "needs rocBLAS and rocRAND: ROCM_SIM_TREE=trixie or experimental"]
fn a_gpu_without_kernels_is_refused() {
    let laptop = || harness::on("laptop").with(LIBRARIES);
    // A Radeon 780M.
    laptop().env("ROCR_VISIBLE_DEVICES", "1").run(|| {
        let words = ["gfx1103", "gfx1100", "HSA_OVERRIDE_GFX_VERSION"];
        unsupported(
            Blas::new(Device::new(0).unwrap()),
            Reason::Architecture,
            &words,
        );
    });

    let directory = tempfile::tempdir().unwrap();
    let elsewhere = || {
        let node = harness::on("mi210x2").with(LIBRARIES);
        node.env("ROCBLAS_TENSILE_LIBPATH", directory.path())
    };
    elsewhere().run(|| {
        let new = || Blas::new(Device::new(0).unwrap());
        unsupported(new(), Reason::MissingLibrary, &["ROCBLAS_TENSILE_LIBPATH"]);
        let directory =
            std::path::PathBuf::from(std::env::var_os("ROCBLAS_TENSILE_LIBPATH").unwrap());
        for file in ["TensileLibrary_lazy_gfx908.dat", "TensileLibrary.dat"] {
            std::fs::write(directory.join(file), "").unwrap();
            unsupported(
                new(),
                Reason::Architecture,
                &["for gfx90a, only for gfx908"],
            );
        }
    });
}
