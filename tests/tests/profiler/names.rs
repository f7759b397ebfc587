//! Event names and domain lists, which parse with no ROCm.

use rocm_safe::counters::{CounterSet, Event, Preset};
use rocm_safe::trace::DomainList;

use crate::support::assert_fails;

#[test]
fn an_event_reads_the_same_however_it_is_typed() {
    for text in [
        "PAPI_ROCM_FP32_FMA:device=1:instance=2",
        "papi_rocm_fp32_fma:INSTANCE=2:Device=1",
        " fp32_fma : device = 01 : instance = 2 :\r\n",
        "rocp_sdk:::PAPI_ROCM_FP32_FMA:device=1:instance=2",
    ] {
        let event: Event = text.parse().unwrap();
        assert_eq!(event.to_string(), "PAPI_ROCM_FP32_FMA:device=1:instance=2");
        assert_eq!(event.preset(), Some(Preset::FP32_FMA));
        assert_eq!((event.hsa_index(), event.instance()), (1, Some(2)));
    }
    let native: Event = "rocm:::sq_waves:device=0".parse().unwrap();
    assert_eq!((native.counter(), native.preset()), ("SQ_WAVES", None));
    assert_eq!(native, "SQ_WAVES:device=0".parse().unwrap());
    let mixed: Event = " TCC_HIT_sum : DEVICE=0".parse().unwrap();
    assert_eq!(mixed.to_string(), "TCC_HIT_sum:device=0");
}

#[test]
fn a_bad_event_names_its_fault() {
    for (text, words) in [
        ("PAPI_ROCM_FP32_FMA", "device qualifier is mandatory"),
        ("SQ_WAVES:instance=0", "device qualifier is mandatory"),
        ("SQ_WAVES:device=-1", "a number"),
        ("SQ_WAVES:device", "a number"),
        ("SQ_WAVES:device=99999999999999999999999", "a number"),
        ("SQ_WAVES:device=0:device=1", "twice"),
        ("SQ_WAVES:gpu=0", "device=N"),
        ("cuda:::SQ_WAVES:device=0", "component"),
        ("PAPI_ROCM_FP33_FMA:device=0", "PAPI_ROCM_FP32_FMA"),
        ("SQ WAVES:device=0", "letters"),
        ("", "letters"),
        (&"A".repeat(257), "256 bytes"),
    ] {
        assert_fails!(text.parse::<Event>(), Parse, words);
    }
}

#[test]
fn a_set_has_a_limit_and_is_never_empty() {
    assert_fails!(CounterSet::new([""; 0]), InvalidArgument, "from 1");
    let endless = std::iter::repeat("SQ_WAVES:device=0");
    assert_fails!(CounterSet::new(endless), InvalidArgument, "16384");
}

#[test]
fn a_list_reads_the_same_however_it_is_typed() {
    for text in [
        "hip_api,kernel_dispatch",
        "HIP_API Kernel_Dispatch",
        "hip_api;kernel_dispatch;hip_api;",
        "hip_api:kernel_dispatch",
        "\u{feff}hip_api\r\n\r\n\tkernel_dispatch ,, \r\n",
    ] {
        let list: DomainList = text.parse().unwrap();
        assert!(list.names().eq(["hip_api", "kernel_dispatch"]), "{text:?}");
    }
}

#[test]
fn a_bad_list_names_its_fault() {
    assert_fails!(" ,;\n".parse::<DomainList>(), Parse, "empty");
    assert_fails!("hip-api".parse::<DomainList>(), Parse, "'-' at byte 3");
    assert!("a".repeat(4096).parse::<DomainList>().is_ok());
    assert_fails!("a".repeat(4097).parse::<DomainList>(), Parse, "4096 bytes");
}

#[test]
fn what_parses_prints_as_text_that_parses_the_same() {
    let pieces = [
        "device",
        "Instance",
        ":",
        ":::",
        "=",
        "1",
        " ",
        ",",
        "é",
        "rocm",
        "waves",
        "PAPI_ROCM_",
        "x",
        "\0",
        ":device=0",
    ];
    let mut random = fastrand::Rng::with_seed(6);
    let (mut events, mut lists) = (0, 0);
    for _ in 0..20_000 {
        let length = random.usize(..7);
        let text: String = (0..length)
            .map(|_| random.choice(pieces).unwrap())
            .collect();
        if let Ok(event) = text.parse::<Event>() {
            assert_eq!(event.to_string().parse::<Event>().unwrap(), event);
            events += 1;
        }
        if let Ok(list) = text.parse::<DomainList>() {
            assert_eq!(list.to_string().parse::<DomainList>().unwrap(), list);
            lists += 1;
        }
    }
    assert!(events > 100 && lists > 100, "{events} {lists}");
}
