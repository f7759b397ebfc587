//! Our cost divided by that of the raw C calls, on the real HIP: `cargo sim bench --bench hip`.

use std::time::Duration;

use harness::baseline::{ALLOCATIONS, Baseline, COPIES, COPY_ROUNDS, LEN, ROUNDS, SOURCE};
use harness::bench::{ratio, report, time};
use rocm_safe::hip::{self, ArgumentList, Device, LaunchConfig, MemoryPool};

fn main() -> anyhow::Result<()> {
    let device = Device::new(0)?;
    let compiled = hip::compile(SOURCE, device.target()?)?;
    let add = device.load_module(&compiled)?.function("add")?;
    let stream = device.create_stream()?;
    let new_buffer = || stream.alloc::<f32>(LEN).unwrap();
    let [a, b, mut sum] = std::array::from_fn(|_| new_buffer());
    let pointers = [&a, &b, &sum].map(|buffer| buffer.device_ptr(&stream).unwrap());
    // SAFETY: they are as the baseline asks, and live to the end.
    let raw = unsafe { Baseline::new(stream.as_raw(), add.as_raw(), pointers) };
    let config = LaunchConfig::new(1, 64);

    // The list is filled anew for each launch, as a framework would.
    let mut spare = ArgumentList::new();
    let ours = || {
        raw.time_launches(|| {
            let mut list = std::mem::take(&mut spare);
            list.push(&a).push(&b).push(&mut sum).push(0u32);
            // SAFETY: as above.
            unsafe { add.launch(&stream, config, &mut list) }.unwrap();
            spare = list.recycle();
        })
    };
    report("launch_list", ratio(ROUNDS, ours, || raw.launch()));

    let mut launches = || {
        raw.time_launches(|| {
            // SAFETY: as above.
            unsafe { add.launch(&stream, config, (&a, &b, &mut sum, 0u32)) }.unwrap()
        })
    };
    report("launch", ratio(ROUNDS, &mut launches, || raw.launch()));

    // Three buffers are live already. Each figure is a ratio to the raw launch, which cancels what
    // HIP's own table of allocations adds.
    let mut among = |live: usize| {
        let _others: Vec<_> = (3..live).map(|_| new_buffer()).collect();
        ratio(ROUNDS, &mut launches, || raw.launch())
    };
    let (few, many) = (among(10), among(10_000));
    report("launch_10000_buffers", many);
    report("launch_growth", many / few);

    let mut host = [1.0f32; LEN];
    let copies = || {
        time(COPIES, || {
            stream.copy_to_device(&host, &mut sum).unwrap();
            stream.copy_to_host(&sum, &mut host).unwrap();
        })
    };
    report("copy", ratio(COPY_ROUNDS, copies, || raw.copy()));

    let allocations = || -> Duration { time(ALLOCATIONS, || drop(new_buffer())) };
    report("alloc", ratio(ROUNDS, allocations, || raw.alloc()));

    // A request as a server makes it, among idle streams. HIP's own free visits every stream.
    let request = || {
        let stream = device.create_stream().unwrap();
        let buffer = stream.alloc::<f32>(LEN).unwrap();
        buffer.device_ptr(&stream).unwrap();
    };
    let among = |live: usize| {
        let _idle: Vec<_> = (0..live).map(|_| device.create_stream().unwrap()).collect();
        ratio(101, || time(2, request), || raw.request(2))
    };
    report("stream_growth", among(2000) / among(10));

    let pool = device.create_pool()?;
    let pooled = |pool: &MemoryPool| {
        time(ALLOCATIONS, || {
            drop(pool.alloc::<f32>(&stream, LEN).unwrap())
        })
    };
    report(
        "pool_alloc",
        ratio(ROUNDS, || pooled(&pool), || raw.alloc()),
    );

    // Of every eleven buffers one is dropped, so that the free blocks are many too.
    let crowded = |live: usize| {
        let pool = device.create_pool().unwrap();
        let new = |index: usize| {
            pool.alloc::<f32>(&stream, LEN / 4 * (1 + index % 7))
                .unwrap()
        };
        let mut buffers: Vec<_> = (0..live + live / 10).map(|it| (it, new(it))).collect();
        buffers.retain(|(index, _)| index % 11 != 10);
        (pool, buffers)
    };
    let (many, few) = (crowded(100_000), crowded(1000));
    report(
        "pool_alloc_growth",
        ratio(ROUNDS, || pooled(&many.0), || pooled(&few.0)),
    );
    drop((many, few));

    // Each use moves one slice, of a buffer that has many with gaps between, to the other stream.
    let streams = [device.create_stream()?, device.create_stream()?];
    let crossings = |slices: usize| {
        let (streams, mut count) = (&streams, 0);
        let mut buffer = stream.alloc::<u8>(2 * slices).unwrap();
        let mut cross = move || {
            let (start, turn) = (count * 7919 % slices * 2, count / slices % 2);
            let mut slice = buffer.slice_mut(start..=start).unwrap();
            slice.device_ptr_mut(&streams[turn]).unwrap();
            count += 1;
        };
        (0..slices).for_each(|_| cross());
        move || time(20, &mut cross)
    };
    let (among_many, among_few) = (crossings(100_000), crossings(1000));
    report("crossing_growth", ratio(ROUNDS, among_many, among_few));
    Ok(())
}
