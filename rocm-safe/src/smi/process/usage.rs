//! What each process uses of each GPU.

use std::time::{Duration, Instant};

use super::drm::{self, Opening};
use super::kfd::{self, Account};
use crate::Result;
use crate::smi::fault::Fault;
use crate::smi::location::Location;
use crate::smi::{Device, Engine, GpuState, devices, inventory};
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

    /// Whether it has a queue of the compute driver's here, as a HIP or HSA program does.
    pub fn has_compute_queue(&self) -> bool {
        self.has_compute_queue
    }

    /// The share of the compute units that such queues fill at this instant. Only Vega and
    /// Instinct boards tell.
    #[doc(alias = "cu_occupancy")]
    pub fn occupancy(&self) -> Option<Percent> {
        self.occupancy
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
        self.read("the processes", |round| match round.state() {
            GpuState::Lost => Err(Fault::Lost),
            GpuState::Active | GpuState::Asleep => Ok(()),
        })?;
        usage_of(&[self])
    }
}

fn usage_of(devices: &[Device]) -> Result<Vec<ProcessUsage>> {
    let locations = &inventory::get()?.locations;
    // Both lists ascend.
    let computing = kfd::pids().unwrap_or_default();
    let (visible, has_host_pids) = (drm::pids(), drm::has_host_pids());
    let mut all = Vec::new();
    // Each id, whether it is one of our /proc's, and whether it is one of the compute driver's. In
    // a container the same number is two processes.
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
        let openings = if is_visible {
            drm::openings(pid)
        } else {
            Vec::new()
        };
        let (account, taken) = (has_account.then(|| Account::of(pid)), Instant::now());
        if openings.is_empty() && account.is_none() {
            continue;
        }
        // Then it is listed, with its VRAM, under an id of the host's that we cannot tell.
        let has_alias = !has_host_pids && is_visible && !computing.is_empty() && drm::computes(pid);
        let queues = account.as_ref().map(Account::queues).unwrap_or_default();
        let name = is_visible.then(|| drm::name(pid)).flatten();
        for &device in devices {
            let location = &locations[device.index()];
            let own: Vec<_> = openings
                .iter()
                .filter(|opening| is_of(opening, location))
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
            let sum = |part: fn(&Opening) -> Option<u64>| {
                own.iter()
                    .map(|opening| part(opening))
                    .reduce(|a, b| a?.checked_add(b?))?
            };
            let occupancy = computes.and_then(|(account, node)| {
                let filled = u64::from(account.compute_units(node.gpu_id)?);
                let all = node.compute_units.filter(|&all| filled <= all)?;
                Some(Percent::new((filled * 100).checked_div(all)? as u32))
            });
            all.push(ProcessUsage {
                device,
                pid,
                name: name.clone(),
                // The graphics driver's figure, where it has one, includes the compute driver's.
                vram: sum(|opening| opening.vram)
                    .max(computed.ok().flatten())
                    .filter(|_| !has_alias)
                    .map(Bytes::new),
                gtt: sum(|opening| opening.gtt).map(Bytes::new),
                has_compute_queue,
                occupancy,
                engine_times,
                taken,
            });
        }
    }
    all.sort_by_key(|usage| (usage.device.index(), usage.pid));
    Ok(all)
}

/// Partitions share their chip's address, and are told apart by the render node.
fn is_of(opening: &Opening, location: &Location) -> bool {
    match (location.partition, opening.render_minor) {
        (Some(_), Some(minor)) => location.render_minor == Some(minor),
        (None | Some(0), _) => location.address == Some(opening.chip),
        (Some(_), None) => false,
    }
}

fn engine_times(openings: &[&Opening]) -> Option<Vec<(Engine, Duration)>> {
    let mut sums = [None::<Duration>; Engine::ALL.len()];
    openings.first()?;
    for opening in openings {
        for &(engine, time) in opening.times.as_ref()? {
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
