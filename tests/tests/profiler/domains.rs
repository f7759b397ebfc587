//! The list of domains, for each release of the SDK.

use std::collections::BTreeSet;

use rocm_safe::ProfilerSetup;
use rocm_safe::trace::{self, Activity, Backend, Session};

use crate::support::*;

const TABLE: &str = include_str!("../../data/tracing-kinds.tsv");

fn releases() -> BTreeSet<&'static str> {
    let releases: BTreeSet<_> = rows(TABLE).iter().map(|row| row[0]).collect();
    assert_eq!(releases.len(), 7);
    releases
}

/// The kinds that can appear in a record.
fn kinds(release: &str) -> BTreeSet<String> {
    let rows = rows(TABLE).into_iter().filter(|row| row[0] == release);
    let internal = ["NONE", "CODE_OBJECT", "CORRELATION_ID_RETIREMENT"];
    let rows = rows.filter(|row| !internal.contains(&row[3]));
    rows.map(|row| row[3].to_lowercase()).collect()
}

/// What rocprofiler-systems accepts.
fn choices(release: &str) -> BTreeSet<String> {
    let mut names = kinds(release);
    for marker in ["core", "control", "name"] {
        assert!(names.remove(&format!("marker_{marker}_api")));
    }
    names.extend(["hip_api", "hsa_api", "marker_api"].map(String::from));
    names
}

#[test]
#[ignore = "slow"]
fn each_release_lists_its_own_domains_and_traces_them_all() {
    for release in releases() {
        with_sdk().env(VERSION, release).run(|| {
            install(ProfilerSetup::new()).unwrap();
            let domains = trace::domains().unwrap();
            let version = release.split('@').next().unwrap();
            assert_eq!(domains.library(), format!("rocprofiler-sdk {version}"));
            assert_eq!(domains.names(), Vec::from_iter(&choices(release)));
            assert_eq!(domains.contains("ROCJPEG_API"), version >= "0.7");
            if version < "0.7" {
                let (list, choices) = ("hip_api,rocjpeg_api", domains.names().join(", "));
                let refused = install_trace(list);
                assert_fails!(refused, NotSupported, "rocjpeg_api", version, &choices);
            }

            let all = domains.names().join(" ");
            install_trace(&all).unwrap();
            let session = Session::start(&all).unwrap();
            assert_eq!(session.backend(), Backend::Sdk);
            Saxpy::on(0).launch(64);
            stand_in(c"rocm_sim_sdk_exercise");
            let trace = session.stop().unwrap();
            let seen = trace.records().iter().map(|r| r.domain().to_owned());
            assert_eq!(seen.collect::<BTreeSet<_>>(), kinds(release));
            assert_eq!(trace.dropped(), 0);

            // By callback and by buffer, in the layouts of this release.
            let kernel = named(&trace, "saxpy")[0];
            // SAFETY: takes no argument.
            let thread = unsafe { libc::gettid() } as u64;
            for launch in named(&trace, "hipModuleLaunchKernel") {
                assert_eq!(launch.correlation_id(), kernel.correlation_id());
                assert_eq!(launch.thread_id(), Some(thread));
                assert!(launch.start_ns() < launch.end_ns());
            }
            let launches = if version >= "0.7" { 2 } else { 1 };
            assert_eq!(named(&trace, "hipModuleLaunchKernel").len(), launches);
        });
    }
}

#[test]
fn a_domain_that_we_never_heard_of_is_listed_and_traced() {
    let changes = "callback+ROCWARP_API,callback+TELEPORT,buffer+WORMHOLE";
    with_sdk().env(KINDS, changes).run(|| {
        let list = "rocwarp_api teleport WORMHOLE";
        install_trace(list).unwrap();
        let domains = trace::domains().unwrap();
        assert!(list.split(' ').all(|name| domains.contains(name)));
        let session = Session::start(list).unwrap();
        stand_in(c"rocm_sim_sdk_exercise");
        let trace = session.stop().unwrap();
        let seen = trace.records().iter().map(|r| (r.domain(), r.activity()));
        let expected = [
            ("rocwarp_api", &Activity::Call),
            ("teleport", &Activity::Event),
            ("wormhole", &Activity::Event),
        ];
        assert_eq!(seen.collect::<Vec<_>>(), expected);
    });
}

#[test]
fn a_group_goes_with_its_members() {
    let changes = "-MARKER_CORE_API,-MARKER_CONTROL_API,-MARKER_NAME_API";
    with_sdk().env(KINDS, changes).run(|| {
        assert_fails!(install_trace("marker_api"), NotSupported, "marker_api");
        assert!(!trace::domains().unwrap().names().contains(&"marker_api"));
        assert_fails!(install_trace("none"), NotSupported, "none");
        // With a kind gone, every later one has another number.
        install_trace("memory_copy").unwrap();
        let session = Session::start("memory_copy").unwrap();
        stand_in(c"rocm_sim_sdk_exercise");
        assert_eq!(session.stop().unwrap().records().len(), 1);
    });
}

#[test]
fn a_domain_that_the_sdk_lists_but_refuses_is_not_supported() {
    with_sdk().env(FAULTS, "refuse-ompt").run(|| {
        assert_fails!(
            install_trace("hip_api ompt"),
            NotSupported,
            "ompt",
            "refuses"
        );
        assert_fails!(Session::start("ompt"), NotSupported, "ompt");
    });
}

#[test]
fn without_the_sdk_there_are_hips_own_domains() {
    harness::on("mi210x2").run(|| {
        let domains = trace::domains().unwrap();
        assert_eq!(domains.backend(), Backend::HipHook);
        let names = [
            "hip_api",
            "hip_runtime_api",
            "kernel_dispatch",
            "marker_api",
        ];
        assert_eq!(domains.names(), names);
        let refused = Session::start("hip_api,rocjpeg_api");
        let (library, choices) = (domains.library(), names.join(", "));
        assert_fails!(refused, NotSupported, "rocjpeg_api", library, &choices);
    });
}
