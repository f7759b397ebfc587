//! Runs a kernel: its workgroups one after another, and the waves of each in turns.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::decode::Cache;
use super::syntax::Place;
use super::wave::{EXEC, State, Unit, Wave};
use crate::control;
use crate::memory::{Fault, Tlb};
use crate::topology::Gpu;

/// Instructions in a wave's turn. It ends, so that a wave may spin on another of its workgroup.
const TURN: u32 = 4096;
const LDS_GRANULE: u32 = 512;
/// In a buffer descriptor's last word, this marks the one for private memory.
pub const ADD_THREAD_ID: u32 = 1 << 23;

/// A kernel dispatch packet's place.
pub struct Dispatch {
    pub address: u64,
    pub index: u64,
    /// The address of the `amd_queue_t`.
    pub queue: u64,
}

/// The start of `hsa_kernel_dispatch_packet_t`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Packet {
    header: u32,
    workgroup: [u16; 3],
    grid: [u32; 3],
    private_bytes: u32,
    lds_bytes: u32,
    descriptor: u64,
    arguments: u64,
}

/// The kernel descriptor of LLVM's AMDGPU usage guide.
#[derive(Clone, Copy)]
#[repr(C)]
struct Descriptor {
    sizes: [u32; 4],
    entry_offset: u64,
    reserved: [u32; 7],
    resources2: u32,
    properties: u16,
    preload: u16,
}

/// What all waves of a dispatch start with.
struct Launch {
    packet: Packet,
    descriptor: Descriptor,
    entry: u64,
    user_sgprs: Vec<u32>,
    /// Whether `v0` holds all three work-item ids, ten bits each.
    packs_ids: bool,
}

impl Launch {
    fn read(memory: &mut Tlb, dispatch: &Dispatch) -> Result<Self, Fault> {
        let packet: Packet = memory.read(dispatch.address)?;
        if packet.workgroup.contains(&0) {
            return Err("a dispatch has an empty workgroup".into());
        }
        let descriptor: Descriptor = memory.read(packet.descriptor)?;
        let mut entry = packet.descriptor.wrapping_add(descriptor.entry_offset);
        let pair = |value: u64| [value as u32, (value >> 32) as u32];
        // Private memory is the wave's own here, so its base and the flat scratch base are zero.
        let optional: [&[u32]; 7] = [
            &[0, 0, u32::MAX, ADD_THREAD_ID],
            &pair(dispatch.address),
            &pair(dispatch.queue),
            &pair(packet.arguments),
            &pair(dispatch.index),
            &[0, 0],
            &[packet.private_bytes],
        ];
        let enabled = (0..7).filter(|bit| descriptor.properties >> bit & 1 != 0);
        let mut user_sgprs: Vec<u32> = enabled.flat_map(|bit| optional[bit]).copied().collect();
        let (first, count) = (
            u64::from(descriptor.preload >> 7),
            u64::from(descriptor.preload & 0x7f),
        );
        for word in first..first + count {
            user_sgprs.push(memory.read(packet.arguments + 4 * word)?);
        }
        if count != 0 {
            // Skips the prologue for firmware that cannot preload arguments.
            entry += 256;
        }
        user_sgprs.resize(descriptor.resources2 as usize >> 1 & 31, 0);
        let packs_ids = matches!(memory.gpu.version, 90010..100000 | 110000..);
        Ok(Self {
            packet,
            descriptor,
            entry,
            user_sgprs,
            packs_ids,
        })
    }

    fn wave_width(&self) -> usize {
        64 >> (self.descriptor.properties >> 10 & 1)
    }

    /// Starts wave `index` of the workgroup `group`, which has `size` work-items on each axis.
    fn start(&self, wave: &mut Wave, index: usize, group: [u32; 3], size: [u32; 3]) {
        let (resources, width) = (self.descriptor.resources2, self.wave_width());
        (wave.state, wave.pc, wave.width, wave.indexed) = (State::Running, self.entry, width, 0);
        let ids = (0..3)
            .filter(|axis| resources >> (7 + axis) & 1 != 0)
            .map(|axis| group[axis]);
        // The workgroup's information and the wave's offset in private memory come last.
        let values = self.user_sgprs.iter().copied().chain(ids).chain([0, 0]);
        wave.sgprs
            .iter_mut()
            .zip(values)
            .for_each(|(register, value)| *register = value);
        let first = (index * width) as u32;
        let count = (size.iter().product::<u32>() - first).min(width as u32);
        wave.write(Place::Scalar(EXEC, 2), 0, u64::MAX >> (64 - count));
        for (lane, item) in (first..first + count).enumerate() {
            let (x, y, z) = (
                item % size[0],
                item / size[0] % size[1],
                item / size[0] / size[1],
            );
            wave.vgprs[0][lane] = if self.packs_ids {
                x | y << 10 | z << 20
            } else {
                x
            };
            (wave.vgprs[1][lane], wave.vgprs[2][lane]) = (y, z);
        }
        wave.private.resize(
            self.packet.private_bytes.next_multiple_of(16) as usize * 64,
            0,
        );
    }
}

/// What executes one queue's kernels.
pub struct Processor {
    unit: Unit,
    waves: Vec<Wave>,
    instructions: Cache,
    code: Tlb,
}

impl Processor {
    pub fn new(gpu: &'static Gpu) -> Self {
        let unit = Unit {
            memory: Tlb::new(gpu),
            lds: Vec::new(),
            sources: [[0; 64]; 3],
            results: [[0; 64]; 2],
        };
        Self {
            unit,
            waves: Vec::new(),
            instructions: Cache::new(),
            code: Tlb::new(gpu),
        }
    }

    /// Runs a kernel to its end, or until `cancelled`.
    pub fn run(&mut self, dispatch: &Dispatch, cancelled: &AtomicBool) -> Result<(), Fault> {
        let launch = Launch::read(&mut self.unit.memory, dispatch)?;
        let (grid, whole) = (launch.packet.grid, launch.packet.workgroup.map(u32::from));
        self.unit.lds.resize(
            launch.packet.lds_bytes.next_multiple_of(LDS_GRANULE) as usize,
            0,
        );
        let along = |axis: usize| 0..grid[axis].div_ceil(whole[axis]);
        let groups =
            along(2).flat_map(|z| along(1).flat_map(move |y| along(0).map(move |x| [x, y, z])));
        let mut launched = 0;
        for group in groups.take_while(|_| !cancelled.load(Relaxed)) {
            let size =
                [0, 1, 2].map(|axis| whole[axis].min(grid[axis] - group[axis] * whole[axis]));
            let count = (size.iter().product::<u32>() as usize).div_ceil(launch.wave_width());
            self.waves
                .resize_with(count.max(self.waves.len()), Wave::new);
            for (index, wave) in self.waves[..count].iter_mut().enumerate() {
                launch.start(wave, index, group, size);
            }
            launched += count as u64;
            while self.round(count, launch.entry)? && !cancelled.load(Relaxed) {}
        }
        self.unit.memory.flush();
        self.code.flush();
        let counts = self.instructions.take_counts().chain([("waves", launched)]);
        control::record_dispatch(self.code.gpu.id, counts);
        Ok(())
    }

    /// Gives each of the first `count` waves a turn. False once all have ended.
    fn round(&mut self, count: usize, entry: u64) -> Result<bool, Fault> {
        let waves = &mut self.waves[..count];
        let gpu = self.code.gpu;
        let place = |pc: u64| {
            format!(
                "at {:#x} from the entry of a {} kernel",
                pc.wrapping_sub(entry),
                gpu.processor()
            )
        };
        for wave in waves.iter_mut() {
            for _ in 0..TURN {
                if wave.state != State::Running {
                    break;
                }
                let pc = wave.pc;
                let instruction = self.instructions.fetch(&mut self.code, pc);
                let instruction = instruction.map_err(|fault| format!("{fault}, {}", place(pc)))?;
                wave.pc += instruction.size;
                (instruction.action)(wave, &mut self.unit)
                    .map_err(|fault| format!("{fault}, in `{}` {}", instruction.text, place(pc)))?;
            }
        }
        let any = |state: State| waves.iter().any(|wave| wave.state == state);
        let (running, sleeping, at_barrier) = (
            any(State::Running),
            any(State::Sleeping),
            any(State::AtBarrier),
        );
        if sleeping && !running {
            std::thread::sleep(std::time::Duration::from_micros(1));
        }
        let wakes = if running || sleeping {
            State::Sleeping
        } else {
            State::AtBarrier
        };
        for wave in waves.iter_mut().filter(|wave| wave.state == wakes) {
            wave.state = State::Running;
        }
        Ok(running || sleeping || at_barrier)
    }
}
