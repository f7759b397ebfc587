//! What a program sees of a node's files and devices.

use std::fs::{self, File};
use std::io::ErrorKind::{NotFound, PermissionDenied};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

#[test]
fn paths_lead_into_the_node_and_back() {
    harness::on("mixed").run(|| {
        let root = PathBuf::from(std::env::var_os("ROCM_SIM_ROOT").unwrap());
        let device = fs::canonicalize("/sys/class/drm/renderD128/device").unwrap();
        assert!(device.starts_with("/sys/devices"), "{device:?}");
        assert_eq!(
            fs::read_to_string(device.join("vendor")).unwrap(),
            "0x1002\n"
        );
        assert_eq!(
            fs::read_dir("/sys/class/kfd/kfd/topology/nodes")
                .unwrap()
                .count(),
            5
        );
        assert_eq!(
            fs::read("/proc/cpuinfo").unwrap(),
            fs::read(root.join("cpuinfo")).unwrap()
        );
        fs::write("/dev/shm/note", "private").unwrap();
        assert_eq!(fs::read(root.join("shm/note")).unwrap(), b"private");
        assert!(Path::new("/dev/dri/renderD131").exists());
        assert!(!Path::new("/dev/dri/renderD132").exists());
    });
}

#[test]
fn temporary_names_in_shared_memory_are_the_nodes() {
    harness::on("mi210x2").run(|| {
        let root = PathBuf::from(std::env::var_os("ROCM_SIM_ROOT").unwrap());
        type Make = fn(*mut libc::c_char) -> bool;
        // SAFETY: each gets a writable C string.
        let cases: [(&str, Make); 3] = unsafe {
            [
                ("nccl-XXXXXX", |name| libc::mkstemp(name) >= 0),
                ("aXXXXXX.bin", |name| libc::mkstemps(name, 4) >= 0),
                ("dir.XXXXXX", |name| libc::mkdtemp(name) == name),
            ]
        };
        for (template, make) in cases {
            let mut bytes = format!("/dev/shm/{template}\0").into_bytes();
            assert!(make(bytes.as_mut_ptr().cast()));
            let path = str::from_utf8(&bytes).unwrap().trim_end_matches('\0');
            let name = path.strip_prefix("/dev/shm/").unwrap();
            assert!(name != template && name.len() == template.len(), "{name}");
            assert!(Path::new(path).exists() && root.join("shm").join(name).exists());
        }
    });
}

#[test]
fn the_driver_can_be_absent_or_denied() {
    let cases = [
        (None, None),
        (Some("absent"), Some(NotFound)),
        (Some("denied\n"), Some(PermissionDenied)),
    ];
    for (state, error) in cases {
        let write = move |root: &Path| {
            state
                .into_iter()
                .for_each(|text| fs::write(root.join("kfd"), text).unwrap())
        };
        harness::on("mi210x2").edit(write).run(|| {
            assert_eq!(
                File::open("/dev/kfd").err().map(|error| error.kind()),
                error
            );
            // SAFETY: the path is a C string.
            let usable =
                unsafe { libc::access(c"/dev/kfd".as_ptr(), libc::R_OK | libc::W_OK) } == 0;
            assert_eq!(usable, error.is_none());
            let exists = fs::metadata("/dev/kfd").is_ok_and(|kfd| kfd.file_type().is_char_device());
            assert_eq!(exists, error != Some(NotFound));
        });
    }
}

#[test]
fn a_file_fails_with_a_chosen_errno_even_if_it_is_open() {
    use std::os::unix::fs::FileExt;

    harness::on("laptop").run(|| {
        let seen = "/sys/class/drm/renderD129/device/gpu_busy_percent";
        let real = PathBuf::from(std::env::var("ROCM_SIM_ROOT").unwrap() + seen);
        let open = File::open(seen).unwrap();
        let again = || open.read_at(&mut [0; 8], 0).map_err(|e| e.raw_os_error());
        for errno in [libc::EBUSY, libc::EOPNOTSUPP] {
            rocm_sim::fail_file(&real, errno).unwrap();
            assert_eq!(again(), Err(Some(errno)));
            assert_eq!(fs::read(seen).unwrap_err().raw_os_error(), Some(errno));
            assert_eq!(
                fs::write(seen, "1").unwrap_err().raw_os_error(),
                Some(errno)
            );
        }
        rocm_sim::mend_file(&real).unwrap();
        assert_eq!(again(), Ok(3));
        assert_eq!(fs::read_to_string(seen).unwrap(), "19\n");
        fs::rename(&real, real.with_extension("gone")).unwrap();
        assert_eq!(again(), Err(Some(libc::ENODEV)));
    });
}

#[test]
fn proc_lists_the_nodes_processes() {
    harness::on("mi300x").run(|| {
        assert_eq!(fs::read_dir("/proc").unwrap().count(), 2);
        assert_eq!(fs::read("/proc/4242/comm").unwrap(), b"train\n");
        assert!(fs::read("/proc/self/maps").is_ok());
    });
}
