//! The compute driver's topology, and two processes that use it.

use std::io;

use super::boards::{GIB, MIB};
use super::dir::Dir;
use super::gpu::Gpu;

const PCIE: u64 = 2;
const XGMI: u64 = 11;

struct Node {
    number: u64,
    name: &'static str,
    gpu_id: u64,
    memory: String,
    caches: Vec<String>,
    links: Vec<Link>,
    properties: String,
}

struct Link {
    to: u64,
    kind: u64,
    weight: u64,
    /// Least and greatest, in MB/s.
    bandwidth: (u64, u64),
    has_atomics: bool,
}

/// KFD's `key value` lines.
macro_rules! properties {
    ($($key:ident = $value:expr),* $(,)?) => {
        [$(format!("{} {}", stringify!($key), $value)),*].join("\n")
    };
}

pub(crate) fn write(sys: &Dir, gpus: &[Gpu]) -> io::Result<()> {
    let kfd = sys.sub("devices/virtual/kfd/kfd")?;
    sys.sub("class/kfd")?.link(&kfd)?;
    let topology = kfd.sub("topology")?;
    topology.put("generation_id", gpus.len() + 1)?;
    let system = properties!(platform_oem = 0, platform_id = 0, platform_rev = 0);
    topology.put("system_properties", system)?;
    write_node(&topology, &cpu_node(gpus))?;
    for gpu in gpus {
        write_node(&topology, &gpu_node(gpu, gpus))?;
    }
    write_process(&kfd, 4242, gpus, 1)?;
    write_process(&kfd, 4343, gpus, gpus.len())
}

fn host_link(gpu: &Gpu, to: u64) -> Link {
    let (kind, weight, bandwidth) = match gpu.board.link {
        Some((lanes, speed)) if !gpu.board.xgmi_to_host => {
            (PCIE, 20, (312, lanes * speed * 100 / 8))
        }
        _ => (XGMI, 15, (36_000, 36_000)),
    };
    Link {
        to,
        kind,
        weight,
        bandwidth,
        has_atomics: gpu.pcie_atomics,
    }
}

fn cpu_node(gpus: &[Gpu]) -> Node {
    Node {
        number: 0,
        name: "",
        gpu_id: 0,
        memory: properties!(
            heap_type = 0,
            size_in_bytes = 256 * GIB,
            flags = 0,
            width = 72,
            mem_clk_max = 3200
        ),
        caches: Vec::new(),
        links: gpus.iter().map(|gpu| host_link(gpu, gpu.node())).collect(),
        properties: properties!(
            cpu_cores_count = 1,
            simd_count = 0,
            gfx_target_version = 0,
            vendor_id = 0,
            device_id = 0,
            location_id = 0,
            domain = 0,
            drm_render_minor = 0,
            hive_id = 0,
            simd_id_base = 0,
            max_waves_per_simd = 0,
            lds_size_in_kb = 0,
            num_gws = 0,
            wave_front_size = 0,
            array_count = 0,
            simd_arrays_per_engine = 0,
            cu_per_simd_array = 0,
            simd_per_cu = 0,
            max_slots_scratch_cu = 0,
            num_sdma_engines = 0,
            num_sdma_queues_per_engine = 0,
            num_cp_queues = 0,
        ),
    }
}

fn gpu_node(gpu: &Gpu, gpus: &[Gpu]) -> Node {
    let (board, geometry) = (gpu.board, &gpu.board.geometry);
    let first_simd = 0x8000_1000 + 0x1000 * gpu.node();
    let cache = |level: u64, kib: u64| {
        properties!(processor_id_low = first_simd, level = level, size = kib, cache_line_size = 64,
        cache_lines_per_tag = 0, association = 0, latency = 0, type = 9, sibling_map = "1,0,0,0")
    };
    // A real MI210 has 50000 for both. Here they differ, so that a swap shows.
    let peers = gpus
        .iter()
        .filter(|peer| gpu.hive != 0 && peer.hive == gpu.hive && peer.index != gpu.index)
        .map(|peer| Link {
            to: peer.node(),
            kind: XGMI,
            weight: 15,
            bandwidth: (50_000, 150_000),
            has_atomics: true,
        });
    Node {
        number: gpu.node(),
        name: board.kfd_name,
        gpu_id: gpu.gpu_id(),
        memory: properties!(
            heap_type = 1,
            size_in_bytes = gpu.vram / gpu.partitions,
            flags = 0,
            width = board.bus_width,
            mem_clk_max = gpu.mhz("mclk").1
        ),
        caches: vec![cache(1, 16), cache(2, 8192)],
        links: [host_link(gpu, 0)].into_iter().chain(peers).collect(),
        properties: properties!(
            cpu_cores_count = 0,
            simd_count = geometry.cus * geometry.simds_per_cu / gpu.partitions,
            lds_size_in_kb = geometry.lds_kib,
            wave_front_size = geometry.wave,
            array_count = geometry.arrays / gpu.partitions,
            simd_arrays_per_engine = geometry.arrays_per_engine,
            cu_per_simd_array = geometry.cus_per_array,
            simd_per_cu = geometry.simds_per_cu,
            gfx_target_version = board.gfx,
            vendor_id = 0x1002,
            device_id = board.device,
            location_id = gpu.bus << 8 | gpu.partition,
            domain = 0,
            drm_render_minor = gpu.render_minor(),
            hive_id = gpu.hive_id(),
            max_engine_clk_fcompute = gpu.mhz("sclk").1,
            unique_id = gpu.unique_id(),
            num_xcc = geometry.xcc / gpu.partitions,
            simd_id_base = first_simd,
            // Bit 29 says that the firmware can be debugged. HSA 6.4 needs it to start a second time.
            capability = 0x2020_a280,
            fw_version = 2000,
            sdma_fw_version = 8,
            local_mem_size = 0,
            max_waves_per_simd = geometry.waves_per_simd,
            max_slots_scratch_cu = 32,
            num_gws = 64,
            num_cp_queues = 24,
            num_sdma_engines = 2,
            num_sdma_queues_per_engine = 8,
        ),
    }
}

fn write_node(topology: &Dir, node: &Node) -> io::Result<()> {
    let dir = topology.sub(format!("nodes/{}", node.number))?;
    dir.put("name", node.name)?;
    dir.put("gpu_id", node.gpu_id)?;
    let common = properties!(
        cpu_core_id_base = 0,
        gds_size_in_kb = 0,
        num_sdma_xgmi_engines = 0,
        max_engine_clk_ccompute = 2450,
        mem_banks_count = 1,
        caches_count = node.caches.len(),
        p2p_links_count = 0,
        io_links_count = node.links.len()
    );
    dir.put("properties", format!("{common}\n{}", node.properties))?;
    dir.sub("mem_banks/0")?.put("properties", &node.memory)?;
    // The libraries need these three even when they are empty.
    let (caches, links) = (dir.sub("caches")?, dir.sub("io_links")?);
    dir.sub("p2p_links")?;
    for (n, cache) in node.caches.iter().enumerate() {
        caches.sub(n.to_string())?.put("properties", cache)?;
    }
    for (n, link) in node.links.iter().enumerate() {
        // Enabled (1), no 32-bit atomics (4), no 64-bit atomics (8).
        let flags = if link.has_atomics { 1 } else { 1 | 4 | 8 };
        let text = properties!(type = link.kind, version_major = 0, version_minor = 0, node_from = node.number, node_to = link.to,
            weight = link.weight, min_latency = 0, max_latency = 0, min_bandwidth = link.bandwidth.0, max_bandwidth = link.bandwidth.1,
            recommended_transfer_size = 0, flags = flags);
        links.sub(n.to_string())?.put("properties", text)?;
    }
    Ok(())
}

/// A process with a queue on each of the first `used` GPUs.
fn write_process(kfd: &Dir, pid: u32, gpus: &[Gpu], used: usize) -> io::Result<()> {
    let dir = kfd.sub(format!("proc/{pid}"))?;
    dir.put("pasid", 32_768 + pid % 100)?;
    for (n, gpu) in gpus.iter().enumerate() {
        let (id, active) = (gpu.gpu_id(), u64::from(n < used));
        dir.put(format!("vram_{id}"), 512 * MIB * active)?;
        dir.put(format!("sdma_{id}"), 1200 * active)?;
        // Only GFX9 reports occupancy.
        if gpu.board.gfx < 100_000 {
            dir.sub(format!("stats_{id}"))?
                .put("cu_occupancy", 28 * active)?;
        }
        if n < used {
            let queue = dir.sub(format!("queues/{n}"))?;
            queue.put_all(&[("gpuid", &id), ("size", &4096), ("type", &0)])?;
        }
    }
    Ok(())
}
