//! Installations that lack a library, or its code for a GPU.

use rocm_safe::blas::Blas;
use rocm_safe::error::Reason;
use rocm_safe::hip::{self, Device};
use rocm_safe::rand::Generator;
use rocm_safe::{Error, Result};

use crate::support::{LIBRARIES, start};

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
    // No build has code for its second GPU, a Radeon 780M.
    harness::on("laptop").with(LIBRARIES).run(|| {
        let [first, second] = [0, 1].map(|ordinal| Device::new(ordinal).unwrap());
        let words = ["gfx1103", "gfx1100", "HSA_OVERRIDE_GFX_VERSION"];
        unsupported(Blas::new(second), Reason::Architecture, &words);
        unsupported(Generator::philox(second, 0), Reason::Architecture, &words);
        if hip::version().unwrap().major() >= 7 {
            return scales(first);
        }
        let words = ["GPU 1, a gfx1103", "HIP_VISIBLE_DEVICES"];
        unsupported(Blas::new(first), Reason::Architecture, &words);
        unsupported(Generator::philox(first, 0), Reason::Architecture, &words);
    });

    // That remedy works, and leaves a gfx90a and a gfx1100.
    let mixed = harness::on("mixed").env("HIP_VISIBLE_DEVICES", "0,3");
    mixed.with(LIBRARIES).run(|| {
        let [first, second] = [0, 1].map(|ordinal| Device::new(ordinal).unwrap());
        scales(first);
        match hip::version().unwrap().major() {
            5 => unsupported(Blas::new(second), Reason::LibraryVersion, &["on a gfx90a"]),
            _ => scales(second),
        }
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

        // Newer releases have a folder for each processor, or for each of its XNACK modes.
        let add = |folder: &str| {
            let folder = directory.join(folder);
            std::fs::create_dir(&folder).unwrap();
            std::fs::write(folder.join("TensileLibrary_lazy_gfx90a.dat"), "").unwrap();
        };
        std::fs::remove_file(directory.join("TensileLibrary.dat")).unwrap();
        add("gfx90a-xnack+");
        add("gfx90a-strict");
        unsupported(
            new(),
            Reason::Architecture,
            &["gfx90a-strict, gfx90a-xnack+"],
        );
        add("gfx90a-xnack-");
        new().unwrap();
    });
}

fn scales(device: Device) {
    let (blas, stream) = start(device.ordinal());
    let mut x = stream.upload(&[1.5f32]).unwrap();
    blas.scal(&stream, 2.0, &mut x).unwrap();
    assert_eq!(stream.download(&x).unwrap(), [3.0]);
}

/// Debian's library for HIP 5, in an installation of another HIP.
#[test]
#[ignore = "needs rocRAND: ROCM_SIM_TREE=trixie or experimental"]
fn a_library_for_another_hip_is_not_opened() {
    let old = rocm_sim::Tree::get("trixie")
        .unwrap()
        .with(LIBRARIES)
        .unwrap();
    let directory = tempfile::tempdir().unwrap();
    let new = rocm_sim::Tree::get("conda-6.3").unwrap().lib_dir();
    let files = std::fs::read_dir(new).unwrap().map(|it| it.unwrap().path());
    for file in files.chain([old.lib_dir().join("librocrand.so.1")]) {
        let link = directory.path().join(file.file_name().unwrap());
        std::os::unix::fs::symlink(file, link).unwrap();
    }
    let node = harness::on("mi210x2").tree("conda-6.3");
    node.env("ROCM_PATH", directory.path()).run(|| {
        let error = Generator::philox(Device::new(0).unwrap(), 0).unwrap_err();
        assert!(matches!(error, Error::LibraryNotFound(_)), "{error:?}");
        assert!(error.to_string().contains("built for HIP 5"), "{error}");
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        assert!(!maps.contains("librocrand") && !maps.contains("libamdhip64.so.5"));
    });
}
