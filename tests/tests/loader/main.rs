//! Finding and opening the real libraries.

use std::ffi::OsStr;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use harness::Setup;
use rocm_loader::{Library, LoadErrorKind, locate, open};

fn node() -> Setup {
    harness::on("mi210x2")
}

/// A directory that goes away with the child's node.
fn scratch(name: &str) -> PathBuf {
    Path::new(&std::env::var_os("ROCM_SIM_ROOT").unwrap()).join(name)
}

fn set_var(name: &str, value: impl AsRef<OsStr>) {
    // SAFETY: a child runs one test, and no runtime has started threads yet.
    unsafe { std::env::set_var(name, value) };
}

/// Links the tree's libraries into `directory`, without AMD's unversioned and full names.
fn install(directory: &Path) {
    std::fs::create_dir_all(directory).unwrap();
    for entry in harness::tree().lib_dir().read_dir().unwrap().flatten() {
        let name = entry.file_name().into_string().unwrap();
        let amd = ["hip", "hsa", "smi", "comgr"]
            .iter()
            .any(|word| name.contains(word));
        if !amd
            || name
                .split_once(".so.")
                .is_some_and(|(_, v)| !v.contains('.'))
        {
            symlink(entry.path(), directory.join(name)).unwrap();
        }
    }
}

/// The distinct files with this in their name that the process has mapped.
fn mapped(name: &str) -> Vec<PathBuf> {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let paths = maps
        .lines()
        .filter_map(|line| Some(&line[line.find('/')?..]));
    let mut paths: Vec<PathBuf> = paths
        .filter(|p| p.contains(name))
        .map(PathBuf::from)
        .collect();
    paths.dedup();
    paths
}

#[test]
fn a_python_wheel_with_only_sonames_works() {
    node().env_remove("ROCM_PATH").run(|| {
        let wheel = scratch("venv/lib/python3.12/site-packages/_rocm_sdk_core/lib");
        install(&wheel);
        set_var("VIRTUAL_ENV", scratch("venv"));
        assert_eq!(rocm_safe::hsa::gpus().unwrap().len(), 2);
        for library in [
            Library::Hip,
            Library::Hiprtc,
            Library::Hsa,
            Library::RocmSmi,
        ] {
            assert_eq!(open(library).unwrap().path().parent().unwrap(), wheel);
        }
    });
}

#[test]
fn pips_libraries_are_found_beside_its_core_package() {
    node().env_remove("ROCM_PATH").run(|| {
        let packages = scratch("venv/lib/python3.12/site-packages");
        let core = packages.join("_rocm_sdk_core");
        install(&core.join("lib"));
        set_var("VIRTUAL_ENV", scratch("venv"));
        let add = |family: &str| {
            let lib = packages.join(format!("_rocm_sdk_libraries{family}/lib"));
            std::fs::create_dir_all(&lib).unwrap();
            // Only the search is at stake, so the file is never opened.
            std::fs::write(lib.join("librocblas.so.5"), "").unwrap();
            lib.join("librocblas.so.5")
        };
        for family in ["", "_gfx110X_all", "_gfx1151"] {
            let file = add(family);
            assert_eq!(locate(Library::Rocblas).unwrap(), file);
            std::fs::remove_file(file).unwrap();
        }

        // Of several families, that of the machine's gfx90a is taken.
        let [_, own, _] = ["_gfx110X_all", "_gfx90X_dcgpu", "_gfx94X_dcgpu"].map(add);
        assert_eq!(locate(Library::Rocblas).unwrap(), own);
        for root in [&packages, &core, &core.join("lib")] {
            rocm_loader::set_path(root).unwrap();
            assert_eq!(locate(Library::Rocblas).unwrap(), own);
        }
    });
}

#[test]
fn a_soname_newer_than_us_works() {
    node().run(|| {
        install(&scratch("lib"));
        let future = scratch("lib/libamdhip64.so.12");
        symlink(locate(Library::Hip).unwrap(), &future).unwrap();
        rocm_safe::set_rocm_path(scratch("")).unwrap();
        assert_eq!(rocm_safe::hip::devices().unwrap().len(), 2);
        assert_eq!(rocm_loader::opened(Library::Hip).unwrap().path(), future);
    });
}

#[test]
fn each_variable_is_a_place_and_the_earlier_wins() {
    node().env_remove("ROCM_PATH").run(|| {
        for (variable, layout) in [
            ("PYTHONPATH", "_rocm_sdk_core/lib"),
            ("CONDA_PREFIX", "lib"),
            ("LD_LIBRARY_PATH", ""),
            ("HIP_PATH", "lib64"),
            ("ROCM_HOME", "lib/x86_64-linux-gnu"),
            ("ROCM_PATH", "core/lib"),
        ] {
            let directory = scratch(variable).join(layout);
            install(&directory);
            set_var(variable, scratch(variable));
            assert_eq!(locate(Library::Hip).unwrap().parent().unwrap(), directory);
        }
        assert_eq!(mapped("libamdhip64"), [] as [PathBuf; 0]);
    });
}

#[test]
fn a_prescribed_path_never_falls_through_and_may_be_tried_again() {
    let good = harness::tree().prefix();
    node()
        .env("ROCM_PATH", "/no/rocm")
        .env("ROCM_HOME", &good)
        .run(|| {
            assert_eq!(
                open(Library::Hsa).unwrap_err().kind(),
                LoadErrorKind::NotFound
            );

            set_var("ROCM_PATH", &good);
            rocm_safe::set_rocm_path(scratch("later")).unwrap();
            let message = hsa_sys::load().unwrap_err().to_string();
            assert!(
                message.contains(scratch("later").to_str().unwrap()),
                "{message}"
            );

            install(&scratch("later/lib"));
            assert!(
                hsa_sys::load()
                    .unwrap()
                    .library()
                    .path()
                    .starts_with(scratch("later"))
            );
            rocm_safe::set_rocm_path(scratch("later")).unwrap();
            let late = rocm_safe::set_rocm_path(&good).unwrap_err();
            assert!(matches!(late, rocm_safe::Error::InvalidState(_)), "{late}");
        });
}

#[test]
fn a_damaged_library_is_named() {
    node().run(|| {
        let file = scratch("libhsa-runtime64.so.1");
        std::fs::write(&file, "not a library").unwrap();
        rocm_loader::set_path(scratch("")).unwrap();
        let error = open(Library::Hsa).unwrap_err();
        assert_eq!(error.kind(), LoadErrorKind::Unloadable);
        assert!(
            error.to_string().contains(file.to_str().unwrap()),
            "{error}"
        );
    });
}

/// Copies one of the tree's libraries, so that it is another file with the same soname.
fn copy(library: Library, directory: &Path) -> PathBuf {
    let original = locate(library).unwrap();
    let copy = directory.join(original.file_name().unwrap());
    let _ = std::fs::remove_file(&copy);
    std::fs::copy(original, &copy).unwrap();
    copy.canonicalize().unwrap()
}

#[test]
fn hip_gets_the_hsa_and_comgr_beside_it() {
    // Debian's libraries have no RPATH, and the linker's own path leads to the tree, not the copy.
    node().run(|| {
        install(&scratch("lib"));
        let [hsa, comgr] = [Library::Hsa, Library::Comgr].map(|l| copy(l, &scratch("lib")));
        rocm_loader::set_path(scratch("")).unwrap();
        let hip = hip_sys::load().unwrap();
        // SAFETY: the call has no precondition.
        let outcome = unsafe { hip.hipInit(0) };
        assert_eq!(outcome, Ok(hip_sys::hipError_t::hipSuccess));
        assert_eq!(mapped("libhsa-runtime64"), [hsa]);
        assert!(mapped("libamd_comgr").contains(&comgr));
    });
}

#[test]
fn a_dependency_that_only_the_installation_has_is_found() {
    node().run(|| {
        // Renaming a dependency inside a copy leaves it on no search path.
        install(&scratch("lib"));
        let rename = |from: &Path, to: &Path| {
            let mut bytes = std::fs::read(from).unwrap();
            let at = bytes
                .windows(12)
                .position(|w| w == b"libelf.so.1\0")
                .unwrap();
            bytes[at..at + 6].copy_from_slice(b"libelk");
            std::fs::write(to, bytes).unwrap();
        };
        let hsa = copy(Library::Hsa, &scratch("lib"));
        rename(&hsa, &hsa);
        rocm_loader::set_path(scratch("")).unwrap();
        let error = open(Library::Hsa).unwrap_err();
        assert!(error.to_string().contains("libelk.so.1"), "{error}");
        rename(&scratch("lib/libelf.so.1"), &scratch("lib/libelk.so.1"));
        assert!(open(Library::Hsa).unwrap().symbol("hsa_init").is_some());
    });
}

#[test]
fn a_runtime_that_other_code_loaded_is_shared_and_never_doubled() {
    node().run(|| {
        install(&scratch("lib"));
        let theirs = copy(Library::Hsa, &scratch("lib"));
        let name = std::ffi::CString::new(theirs.to_str().unwrap()).unwrap();
        // SAFETY: the file is the HSA runtime.
        assert!(!unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY) }.is_null());
        // `ROCM_PATH` names the tree, but only a path that the program sets outranks what is loaded.
        assert_eq!(locate(Library::Hsa).unwrap(), theirs);
        assert_eq!(locate(Library::Hip).unwrap().parent(), theirs.parent());
        let smi = locate(Library::RocmSmi).unwrap();
        std::fs::remove_file(&smi).unwrap();
        assert!(
            locate(Library::RocmSmi)
                .unwrap()
                .starts_with(harness::tree().prefix())
        );
        rocm_loader::set_path(harness::tree().prefix()).unwrap();
        assert_eq!(
            open(Library::Hip).unwrap_err().kind(),
            LoadErrorKind::Conflict
        );
    });
}

#[test]
fn a_runtime_that_other_code_loads_later_is_used_too() {
    node().run(|| {
        install(&scratch("lib"));
        let theirs = copy(Library::Hsa, &scratch("lib"));
        rocm_safe::smi::library_version().unwrap();
        let name = std::ffi::CString::new(theirs.to_str().unwrap()).unwrap();
        // SAFETY: the file is the HSA runtime.
        assert!(!unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY) }.is_null());
        assert_eq!(rocm_safe::hip::devices().unwrap().len(), 2);
        assert_eq!(mapped("libhsa-runtime64"), [theirs]);
    });
}

/// Spack gives each package a prefix of its own, and may point `ROCM_PATH` at HIP's.
#[test]
fn libraries_in_directories_of_their_own_are_one_installation() {
    for names_hip in [false, true] {
        node().run(|| {
            let packages = [
                ("smi", &[Library::RocmSmi][..]),
                ("hip", &[Library::Hip, Library::Hiprtc]),
                ("hsa", &[Library::Hsa]),
                ("comgr", &[Library::Comgr]),
            ];
            let directory = |package: &str| scratch(package).join("lib");
            for (package, libraries) in packages {
                // Each finds the C++ library and its like beside itself.
                install(&directory(package));
                for entry in directory(package).read_dir().unwrap().flatten() {
                    let name = entry.file_name().into_string().unwrap();
                    let words = ["amdhip", "hiprtc.", "hsa-runtime", "smi", "comgr"];
                    if words.iter().any(|word| name.contains(word)) {
                        std::fs::remove_file(entry.path()).unwrap();
                    }
                }
                for file in libraries.iter().map(|&library| locate(library).unwrap()) {
                    _ = symlink(&file, directory(package).join(file.file_name().unwrap()));
                }
            }
            // Another release comes first on the path, and must lend nothing.
            std::fs::create_dir_all(directory("other")).unwrap();
            for name in ["libamdhip64.so.4", "libamd_comgr.so.1"] {
                std::fs::write(directory("other").join(name), "").unwrap();
            }
            let path = ["smi", "hip", "other", "hsa", "comgr"].map(directory);
            set_var("LD_LIBRARY_PATH", std::env::join_paths(path).unwrap());
            set_var(
                "ROCM_PATH",
                if names_hip {
                    scratch("hip")
                } else {
                    PathBuf::new()
                },
            );

            rocm_safe::smi::library_version().unwrap();
            assert_eq!(rocm_safe::hsa::gpus().unwrap().len(), 2);
            let target = rocm_safe::hip::Device::new(0).unwrap().target().unwrap();
            rocm_safe::hip::compile("extern \"C\" __global__ void nothing() {}", target).unwrap();
            for (package, libraries) in packages {
                assert_eq!(
                    open(libraries[0]).unwrap().path().parent().unwrap(),
                    directory(package)
                );
            }
        });
    }
}

#[test]
fn only_one_smi_library_is_loaded() {
    for order in [
        [Library::RocmSmi, Library::AmdSmi],
        [Library::AmdSmi, Library::RocmSmi],
    ] {
        node().run(|| {
            // The refusal comes before the second file is read, so any library will do for it.
            install(&scratch("lib"));
            let _ = symlink(
                locate(Library::RocmSmi).unwrap(),
                scratch("lib/libamd_smi.so.99"),
            );
            rocm_loader::set_path(scratch("")).unwrap();
            open(order[0]).unwrap();
            assert_eq!(open(order[1]).unwrap_err().kind(), LoadErrorKind::Conflict);
        });
    }
}

#[test]
fn the_sdk_alone_is_global_and_keeps_its_links() {
    node().run(|| {
        // SAFETY: a look-up of a C string has no effect.
        let global = |name: &std::ffi::CStr| unsafe {
            !libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()).is_null()
        };
        let link = scratch("sdk.so");
        set_var("ROCM_SAFE_ROCPROFILER_SDK", &link);
        assert_eq!(
            locate(Library::Rocprofiler).unwrap_err().kind(),
            LoadErrorKind::NotFound
        );
        // Only the manner of opening is at stake, so another library plays the part.
        symlink(locate(Library::RocmSmi).unwrap(), &link).unwrap();
        open(Library::Hsa).unwrap();
        let refused = rocprofiler_sys::Rocprofiler::load().unwrap_err();
        assert_eq!(refused.kind(), LoadErrorKind::NeedsUnsafe);
        assert!(open(Library::Rocprofiler).is_err() && !global(c"rsmi_init"));
        // SAFETY: the only other thread waits for this one.
        unsafe { rocm_loader::open_rocprofiler() }.unwrap();
        assert_eq!(open(Library::Rocprofiler).unwrap().path(), link);
        assert!(global(c"rsmi_init") && !global(c"hsa_init"));
    });
}

/// A batch system deletes a job's `TMPDIR` when the job ends. HIP compiles its copy kernels there.
#[test]
fn a_temporary_folder_that_is_gone_is_named() {
    use rocm_safe::hip::{self, Device};
    for variable in ["TMPDIR", "TMP"] {
        node().env_remove("TMPDIR").run(|| {
            let folder = scratch("job");
            set_var(variable, &folder);
            let device = Device::new(0).unwrap();
            let target = device.target().unwrap();
            let errors = [
                device.create_stream().err(),
                device.default_stream().upload(&[1_u8; 4]).err(),
                device.synchronize().err(),
                hip::compile("extern \"C\" __global__ void nothing() {}", target).err(),
            ];
            for error in errors {
                let message = error.unwrap().to_string();
                let named = format!("{variable}={folder:?}");
                assert!(message.contains(&named), "{message}");
            }

            if variable == "TMPDIR" {
                std::fs::create_dir(&folder).unwrap();
                let stream = device.create_stream().unwrap();
                let ones = stream.upload(&[1_u8; 4]).unwrap();
                assert_eq!(stream.download(&ones).unwrap(), [1; 4]);
            }
        });
    }
}
