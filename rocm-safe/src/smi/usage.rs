//! What each process uses of each GPU.

use std::time::{Duration, Instant};

use super::sysfs::accounts::{self, Account};
use super::sysfs::fdinfo::{self, Client};
use super::sysfs::{self, Location, Reader};
use super::{Device, Engine, GpuState, devices};
use crate::Result;
use crate::units::{Bytes, Percent};

/// One process's use of one GPU, at one moment.
///
/// ```no_run
/// # // Tested on the node mixed.
/// use rocm_safe::smi;
///
/// let before = smi::process_usage()?;
/// std::thread::sleep(std::time::Duration::from_millis(100));
/// for now in smi::process_usage()? {
///     // Graphics and video are timed. Compute queues are not, and have an occupancy instead.
///     let timed = before.iter().find_map(|before| now.busy_since(before));
///     let (name, busy) = (now.name().unwrap_or("?"), timed.or(now.occupancy()));
///     println!("{} {} {name:?}: {:?}, {busy:?}", now.device(), now.pid(), now.vram());
/// }
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize))]
#[doc(alias("amdsmi_proc_info_t", "fdinfo"))]
pub struct ProcessUsage {
    device: Device,
    pid: u32,
    name: Option<String>,
    vram: Option<Bytes>,
    gtt: Option<Bytes>,
    has_compute_queue: bool,
    occupancy: Option<Percent>,
    sdma_time: Option<Duration>,
    engine_times: Option<Vec<(Engine, Duration)>>,
    #[cfg_attr(feature = "serde", serde(skip))]
    taken: Instant,
}

impl ProcessUsage {
    /// The GPU.
    pub fn device(&self) -> Device {
        self.device
    }

    /// The process's id. Inside a container, the compute driver still gives the host's.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// The kernel's short name for it, which the process chooses and which may hold any character.
    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// The VRAM that it holds on this GPU.
    pub fn vram(&self) -> Option<Bytes> {
        self.vram
    }

    /// The host memory that it has mapped to this GPU.
    pub fn gtt(&self) -> Option<Bytes> {
        self.gtt
    }

    /// Whether it has a compute queue on this GPU, as a HIP or HSA program does.
    pub fn has_compute_queue(&self) -> bool {
        self.has_compute_queue
    }

    /// The share of the compute units that such queues fill at this instant. Only Vega and
    /// Instinct boards tell.
    #[doc(alias = "cu_occupancy")]
    pub fn occupancy(&self) -> Option<Percent> {
        self.occupancy
    }

    /// How long its compute queues have used the DMA engines.
    pub fn sdma_time(&self) -> Option<Duration> {
        self.sdma_time
    }

    /// How long it has kept each engine busy, for those that it has used. The driver does not time
    /// the work of a [compute queue](Self::has_compute_queue).
    pub fn engine_times(&self) -> &[(Engine, Duration)] {
        self.engine_times.as_deref().unwrap_or_default()
    }

    /// The share of the time since `earlier` for which it kept its busiest engine busy.
    ///
    /// `None` if `earlier` is not an earlier reading of this process and GPU, or if the driver has
    /// not timed its work: then see [`ProcessUsage::occupancy`].
    ///
    /// [`ProcessUsage`] has an example.
    pub fn busy_since(&self, earlier: &Self) -> Option<Percent> {
        let (now, before) = (self.engine_times.as_ref()?, earlier.engine_times.as_ref()?);
        let elapsed = self.taken.checked_duration_since(earlier.taken)?;
        let is_untimed = self.has_compute_queue && now.is_empty();
        if (self.pid, self.device) != (earlier.pid, earlier.device) || is_untimed {
            return None;
        }
        let mut busiest = Duration::ZERO;
        for (engine, time) in now {
            let before = before.iter().find(|(other, _)| other == engine);
            // The time falls when the process closes one of its descriptors.
            busiest =
                busiest.max(time.checked_sub(before.map_or(Duration::ZERO, |(_, time)| *time))?);
        }
        // An engine with several rings can be busy for longer than the time that has passed.
        let share = (busiest.as_nanos() * 100).checked_div(elapsed.as_nanos())?;
        Some(Percent::new(share.min(100) as u32))
    }
}

/// Each process's use of each GPU, by GPU and then by id: compute, graphics and video alike. It
/// wakes no GPU.
///
/// [`ProcessUsage`] shows how to turn two readings into loads.
///
/// Without root, another user's process is seen only if it computes, and has no engine times.
///
/// ```no_run
/// for usage in rocm_safe::smi::process_usage()? {
///     if let Some(vram) = usage.vram() {
///         println!("process {} holds {vram} on {}", usage.pid(), usage.device());
///     }
/// }
/// # Ok::<(), rocm_safe::Error>(())
/// ```
///
/// # Errors
/// As [`devices`].
#[doc(alias = "amdsmi_get_gpu_process_list")]
pub fn process_usage() -> Result<Vec<ProcessUsage>> {
    let mut all = devices()?;
    all.retain(|device| device.state() != GpuState::Lost);
    usage_of(&all)
}

impl Device {
    /// This GPU's part of [`process_usage`], which looks at every process and so is the call to
    /// make for several GPUs.
    ///
    /// ```no_run
    /// # let gpu = rocm_safe::smi::Device::new(0)?;
    /// if let Some(largest) = gpu.process_usage()?.iter().max_by_key(|usage| usage.vram()) {
    ///     assert_eq!(largest.device(), gpu);
    ///     println!("process {} holds the most: {:?}", largest.pid(), largest.vram());
    /// }
    /// # Ok::<(), rocm_safe::Error>(())
    /// ```
    ///
    /// # Errors
    /// See [`Device`].
    pub fn process_usage(self) -> Result<Vec<ProcessUsage>> {
        self.read("the processes", Reader::check_present)?;
        usage_of(&[self])
    }
}

fn usage_of(devices: &[Device]) -> Result<Vec<ProcessUsage>> {
    let locations = sysfs::locations()?;
    // Both lists are sorted.
    let computing = accounts::pids().unwrap_or_default();
    let (visible, has_host_pids) = (fdinfo::pids(), fdinfo::has_host_pids());
    let mut all = Vec::new();
    // Each entry is an id, whether /proc knows it, and whether the compute driver does. In a
    // container the two number processes differently, so equal ids must not be joined.
    let ids: Vec<_> = if has_host_pids {
        let both = |&pid| (pid, true, computing.binary_search(&pid).is_ok());
        let unseen = computing
            .iter()
            .filter(|pid| visible.binary_search(pid).is_err());
        visible.iter().chain(unseen).map(both).collect()
    } else {
        let hosts = computing.iter().map(|&pid| (pid, false, true));
        hosts
            .chain(visible.iter().map(|&pid| (pid, true, false)))
            .collect()
    };
    for (pid, is_visible, has_account) in ids {
        let clients = if is_visible {
            fdinfo::clients(pid)
        } else {
            Vec::new()
        };
        let (account, taken) = (has_account.then(|| Account::of(pid)), Instant::now());
        if clients.is_empty() && account.is_none() {
            continue;
        }
        // Such a process is also listed under its id on the host, with its VRAM. We cannot tell
        // which entry that is, so this one leaves the VRAM out, lest it be counted twice.
        let has_alias =
            !has_host_pids && is_visible && !computing.is_empty() && fdinfo::computes(pid);
        let queues = account.as_ref().map(Account::queues).unwrap_or_default();
        let name = is_visible.then(|| fdinfo::name(pid)).flatten();
        for &device in devices {
            let location = &locations[device.index()];
            let own: Vec<_> = clients
                .iter()
                .filter(|client| is_of(client, location))
                .collect();
            let computes = account.as_ref().zip(location.node().ok());
            let computed = computes.map_or(Ok(None), |(account, node)| account.vram(node.gpu_id));
            let has_compute_queue = computes.is_some_and(|(_, node)| queues.contains(&node.gpu_id));
            if own.is_empty() && !has_compute_queue && !matches!(computed, Ok(Some(1..))) {
                continue;
            }
            let engine_times = engine_times(&own);
            if has_alias && engine_times.as_ref().is_none_or(Vec::is_empty) {
                continue;
            }
            let sum = |part: fn(&Client) -> Option<u64>| {
                own.iter()
                    .map(|client| part(client))
                    .reduce(|a, b| a?.checked_add(b?))?
            };
            let occupancy = computes.and_then(|(account, node)| {
                let filled = u64::from(account.compute_units(node.gpu_id)?);
                let all = node.compute_units.filter(|&all| filled <= all)?;
                Some(Percent::new((filled * 100).checked_div(all)? as u32))
            });
            let sdma_time = computes.and_then(|(account, node)| account.sdma_time(node.gpu_id));
            all.push(ProcessUsage {
                device,
                pid,
                name: name.clone(),
                // The graphics driver's figure, where it has one, includes the compute driver's.
                vram: sum(|client| client.vram)
                    .max(computed.ok().flatten())
                    .filter(|_| !has_alias)
                    .map(Bytes::new),
                gtt: sum(|client| client.gtt).map(Bytes::new),
                has_compute_queue,
                occupancy,
                sdma_time: sdma_time.map(Duration::from_micros),
                engine_times,
                taken,
            });
        }
    }
    all.sort_by_key(|usage| (usage.device.index(), usage.pid));
    Ok(all)
}

/// Partitions share their chip's address, and are told apart by the render node.
fn is_of(client: &Client, location: &Location) -> bool {
    match (location.partition, client.render_minor) {
        (Some(_), Some(minor)) => location.render_minor() == minor,
        (None | Some(0), _) => location.address == client.chip,
        (Some(_), None) => false,
    }
}

fn engine_times(clients: &[&Client]) -> Option<Vec<(Engine, Duration)>> {
    let mut sums = [None::<Duration>; Engine::ALL.len()];
    clients.first()?;
    for client in clients {
        for &(engine, time) in client.times.as_ref()? {
            let sum = sums[engine as usize].get_or_insert_default();
            *sum = sum.saturating_add(time);
        }
    }
    let used = Engine::ALL.iter().zip(sums);
    Some(
        used.filter_map(|(&engine, sum)| Some((engine, sum?)))
            .collect(),
    )
}
