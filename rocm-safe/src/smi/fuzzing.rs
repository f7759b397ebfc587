//! The way in to the parsers of the driver's files, for `fuzz/`. No ordinary build has it.

use super::files::{Field, Table, parse};
use super::item::Levels;
use super::process::drm::Opening;
use super::{Device, GpuMetrics, Notification};

/// Reads the rest of `input` as the kind of file that its first byte picks, and tells whether that
/// gave a value. It panics on a value that the rest of the module could not take.
pub fn driver_file(input: &[u8]) -> bool {
    let Some((kind, bytes)) = input.split_first() else {
        return false;
    };
    let (text, lossy) = (parse::text(bytes), String::from_utf8_lossy(bytes));
    // So the digits of the seeds stand for themselves.
    match kind % 16 {
        0 => Table::of_chip(bytes).is_ok_and(metrics),
        1 => Table::of_partition(bytes).is_ok_and(metrics),
        2 => text.is_ok_and(|text| levels(text, false)),
        3 => text.is_ok_and(|text| levels(text, true)),
        4 => text.and_then(parse::profiles).is_ok_and(|[all, current]| {
            assert!(current.is_power_of_two() && all & current != 0);
            true
        }),
        5 => text.and_then(parse::bad_pages).is_ok(),
        6 => text.and_then(parse::errors).is_ok(),
        7 => Opening::parse(&lossy, None).is_some_and(|opening| {
            assert!(opening.vram.max(opening.gtt) <= Some(1 << 46));
            true
        }),
        8 => Notification::parse(Device { index: 0 }, &lossy).is_some_and(|news| {
            assert!(news.pid().is_none() || news.kind() == super::NotificationKind::VmFault);
            true
        }),
        _ => text.is_ok_and(one_line),
    }
}

fn metrics(table: Table) -> bool {
    let all = GpuMetrics::new(&table);
    assert!(all.utilization().is_none_or(|load| load.percent() <= 100));
    assert!(table.mean(|field| field != Field::Energy) <= Some(100));
    table.is_known()
}

fn levels(text: &str, is_link: bool) -> bool {
    parse::levels(text, is_link).is_ok_and(|table| {
        let rows = table.rates.len();
        assert!(rows > 0 && rows - usize::from(table.sleeps) <= Levels::MOST);
        assert!(
            table
                .current
                .is_none_or(|row| table.rate == Some(table.rates[row]))
        );
        assert_eq!(table.lanes.len(), if is_link { rows } else { 0 });
        true
    })
}

fn one_line(text: &str) -> bool {
    let heat = parse::temperature(text).map(|bits| bits as i64);
    assert!((-273_000..=1_000_000).contains(&heat.unwrap_or(0)));
    let outcomes = [
        heat.is_ok(),
        parse::percent(text).is_ok(),
        parse::hexadecimal(text, 0xffff).is_ok(),
        parse::unique_id(text).is_ok(),
        parse::numa_node(text).is_ok(),
        parse::partition_mode(text).is_ok(),
        parse::performance_level(text).is_ok(),
        parse::throughput(text).is_ok(),
        parse::ecc_features(text).is_ok(),
    ];
    outcomes.contains(&true)
}

#[test]
fn each_seed_gives_a_value_and_no_part_of_it_panics() {
    let seeds = concat!(env!("CARGO_MANIFEST_DIR"), "/../fuzz/seeds/driver_file");
    let seeds: Vec<_> = std::fs::read_dir(seeds).unwrap().flatten().collect();
    assert!(seeds.len() >= 10);
    for seed in seeds {
        let bytes = std::fs::read(seed.path()).unwrap();
        assert!(driver_file(&bytes), "{seed:?}");
        (0..bytes.len()).for_each(|length| _ = driver_file(&bytes[..length]));
    }
}
