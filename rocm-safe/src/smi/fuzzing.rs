//! The entry point through which `fuzz/` reaches the parsers. Only tests and `cargo fuzz` build it.

use super::sysfs::fdinfo::Client;
use super::sysfs::{Field, Levels, Profiles, Table, parse};
use super::{Device, GpuMetrics, MemoryPartition, Notification};

/// Reads the rest of `input` as the kind of file that its first byte picks, and tells whether that
/// gave a value. It panics on a value that the rest of the module could not take.
pub fn driver_file(input: &[u8]) -> bool {
    let Some((kind, bytes)) = input.split_first() else {
        return false;
    };
    let (text, lossy) = (parse::text(bytes), String::from_utf8_lossy(bytes));
    // A seed that starts with the digit N gets parser N.
    match kind % 16 {
        0 => Table::of_chip(bytes, Some(110_003)).is_ok_and(metrics),
        1 => Table::of_partition(bytes).is_ok_and(metrics),
        2 => text.is_ok_and(|text| levels(text, false)),
        3 => text.is_ok_and(|text| levels(text, true)),
        4 => text
            .and_then(Profiles::parse)
            .is_ok_and(|all| all.current.is_ok()),
        5 => text.and_then(parse::bad_pages).is_ok(),
        6 => text.and_then(parse::errors).is_ok(),
        7 => Client::parse(&lossy, None).is_some_and(|client| {
            assert!(client.vram.max(client.gtt) <= Some(1 << 46));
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
    true
}

fn levels(text: &str, is_link: bool) -> bool {
    Levels::parse(text, is_link).is_ok_and(|table| {
        assert!(table.rows.iter().skip(1).all(|row| row.number.is_some()));
        assert!(table.rows.iter().all(|row| is_link || row.lanes == 0));
        true
    })
}

fn one_line(text: &str) -> bool {
    let heat = parse::temperature(text);
    assert!((-273_000..=1_000_000).contains(&heat.unwrap_or(0)));
    let outcomes = [
        heat.is_ok(),
        parse::percent(text).is_ok(),
        parse::hexadecimal(text, 0xffff).is_ok(),
        parse::unique_id(text).is_ok(),
        parse::numa_node(text).is_ok(),
        parse::mode::<MemoryPartition>(text).is_ok(),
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
