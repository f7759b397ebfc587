//! XGMI counters. At each read a simulated one gains 1000 plus the number of its event.

use std::fs;

use harness::Setup;
use rocm_safe::Error;
use rocm_safe::smi::XgmiEvent;
use rocm_safe::smi::events::{EventSet, EventTable, Value};

use crate::node::*;

/// A Radeon VII with all six links, whose events are numbered in the order of `XgmiEvent`.
fn numbered() -> Setup {
    on("mixed").edit(|root| {
        let fabric = [
            "pcsout_txmeta",
            "ftiinstat_reqalloc",
            "ftiinstat_rspalloc",
            "pcsout_txdata",
        ];
        let fabric = (0..8).map(|n| format!("amdgpu_df_2/events/cake{}_{}", n / 4, fabric[n % 4]));
        let outbound = (0..6).map(|n| format!("amdgpu_2/events/xgmi_link{n}_data_outbound"));
        for (number, name) in fabric.chain(outbound).enumerate() {
            let text = format!("event={number:#x},instance=0x0,umask=0x0\n");
            fs::write(root.join("sys/devices").join(name), text).unwrap();
        }
    })
}

fn open_files() -> usize {
    fs::read_dir("/proc/self/fd").unwrap().count()
}

fn counts(table: &EventTable) -> Vec<(String, i64)> {
    let mut set = EventSet::new(table.events().filter(|event| event.is_counter())).unwrap();
    set.start().unwrap();
    let values = set.read().unwrap();
    let rows = set.events().iter().zip(values);
    rows.map(|(event, value)| {
        (
            event.name().replace(":device=2", ""),
            value.as_i64().unwrap() - 1000,
        )
    })
    .collect()
}

#[test]
fn both_ranges_are_whole() {
    numbered().run(|| {
        assert_eq!(XgmiEvent::ALL.len(), 8 + 6);
        for (number, &event) in (0..).zip(XgmiEvent::ALL) {
            let mut counter = gpu(RADEON_VII).start_xgmi_counter(event).unwrap();
            assert_eq!(
                (counter.event(), counter.read().unwrap()),
                (event, 1000 + number)
            );
        }
        let counts = counts(&EventTable::new().unwrap());
        assert!((0..14).all(|number| counts.iter().any(|(_, counted)| *counted == number)));
        for (name, number) in [
            ("xgmi_nop_sent_to_neighbor0", 0),
            ("xgmi_res_sent_to_neighbor1", 6),
            ("xgmi_data_beats_sent_to_neighbor1", 7),
            ("xgmi_data_out_to_neighbor1", 9),
            ("xgmi_data_beats_sent_to_neighbor5", 13),
        ] {
            assert!(
                counts.contains(&(name.to_owned(), number)),
                "{name}: {counts:?}"
            );
        }
    });
}

#[test]
fn a_board_with_only_the_second_range_has_papis_names() {
    let mi100 =
        numbered().edit(|root| fs::remove_dir_all(root.join("sys/devices/amdgpu_df_2")).unwrap());
    mi100.run(|| {
        let counts = counts(&EventTable::new().unwrap());
        assert_eq!(counts.len(), 12);
        assert!(counts.contains(&("xgmi_data_beats_sent_to_neighbor0".to_owned(), 8)));
    });
}

#[test]
fn a_counter_adds_up_its_reads_and_frees_itself() {
    on("mixed").run(|| {
        let (card, before) = (gpu(RADEON_VII), open_files());
        let mut counter = card.start_xgmi_counter(XgmiEvent::Beats1).unwrap();
        assert_eq!(
            [counter.read().unwrap(), counter.read().unwrap()],
            [1000, 2000]
        );
        let other = card.start_xgmi_counter(XgmiEvent::DataOut1).unwrap();
        assert_eq!(open_files(), before + 2);
        assert_eq!(counter.stop().unwrap(), 3000);
        std::thread::spawn(|| drop(other)).join().unwrap();
        unsupported(card.start_xgmi_counter(XgmiEvent::DataOut5));
        unsupported(gpu(MI250X).start_xgmi_counter(XgmiEvent::Nops0));
        EventTable::new().unwrap();
        assert_eq!(open_files(), before);
    });
}

#[test]
fn a_set_counts_from_its_start_to_its_stop() {
    on("mixed").run(|| {
        let table = EventTable::new().unwrap();
        let before = open_files();
        let mut set = table
            .event_set(["xgmi_nop_sent_to_neighbor0:device=2"; 2])
            .unwrap();
        assert!(matches!(set.read(), Err(Error::InvalidState(_))));
        for _ in 0..2 {
            set.start().unwrap();
            assert_eq!(open_files(), before + 1);
            assert_eq!(set.read().unwrap(), [1000; 2].map(Value::Integer));
            set.stop().unwrap();
            assert_eq!(open_files(), before);
            assert_eq!(
                [set.read().unwrap(), set.read().unwrap()],
                [[2000; 2].map(Value::Integer), [2000; 2].map(Value::Integer)]
            );
        }
        set.start().unwrap();
        drop(set);
        assert_eq!(open_files(), before);
    });
}

#[test]
fn without_root_no_counter_is_listed_and_the_table_says_why() {
    as_user("mixed", 1000).run(|| {
        let denied = gpu(RADEON_VII).start_xgmi_counter(XgmiEvent::Nops0);
        assert!(matches!(denied, Err(Error::PermissionDenied(_))));
        let table = EventTable::new().unwrap();
        assert!(!table.events().any(|event| event.is_counter()));
        let why = table.event("xgmi_nop_sent_to_neighbor0:device=2");
        assert!(matches!(why, Err(Error::PermissionDenied(_))));
        unsupported(table.event("xgmi_nop_sent_to_neighbor0:device=0"));
        EventSet::new(table.events()).unwrap().read().unwrap();
    });
}

/// Without the file `euid`, the node's counters are the real kernel's CPU clock.
#[test]
fn the_real_kernel_takes_our_request_or_denies_it() {
    harness::on("mixed").run(
        || match gpu(RADEON_VII).start_xgmi_counter(XgmiEvent::Nops0) {
            Ok(mut counter) => assert!(counter.read().unwrap() < counter.stop().unwrap()),
            Err(error) => assert!(matches!(error, Error::PermissionDenied(_)), "{error}"),
        },
    );
}
