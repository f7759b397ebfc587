//! Reads a dispatch packet and its kernel's descriptor, and gives waves their first state.

use super::wave::{EXEC, State, TTMP, Wave};
use crate::gpu::decode::syntax::Place;
use crate::gpu::instructions::memory::buffer::ADD_THREAD_ID;
use crate::gpu::instructions::mode::Mode;
use crate::pages::{Fault, Tlb};

const LDS_GRANULE: u32 = 512;

/// A kernel dispatch packet's place.
pub struct Dispatch {
    pub address: u64,
    pub index: u64,
    /// The address of the `amd_queue_t`.
    pub queue: u64,
    /// Whether all workgroups run at once, so that they may wait for each other.
    pub cooperative: bool,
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
    reserved: [u32; 6],
    resources1: u32,
    resources2: u32,
    properties: u16,
    preload: u16,
}

/// What all waves of a dispatch start with.
pub struct Launch {
    packet: Packet,
    descriptor: Descriptor,
    pub entry: u64,
    user_sgprs: Vec<u32>,
    /// Whether `v0` holds all three work-item ids, ten bits each.
    packs_ids: bool,
}

impl Launch {
    pub fn read(memory: &mut Tlb, dispatch: &Dispatch) -> Result<Self, Fault> {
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

    pub fn descriptor_address(&self) -> u64 {
        self.packet.descriptor
    }

    /// The shared memory that the kernel asked for, static and dynamic.
    pub fn shared_bytes(&self) -> usize {
        self.packet.lds_bytes as usize
    }

    /// The shared memory that a GPU would give it.
    pub fn lds_bytes(&self) -> usize {
        self.packet.lds_bytes.next_multiple_of(LDS_GRANULE) as usize
    }

    /// Each workgroup's id, and its work-items on each axis.
    pub fn workgroups(&self) -> impl Iterator<Item = ([u32; 3], [u32; 3])> {
        let (grid, whole) = (self.packet.grid, self.packet.workgroup.map(u32::from));
        let along = move |axis: usize| 0..grid[axis].div_ceil(whole[axis]);
        let ids = along(2)
            .flat_map(move |z| along(1).flat_map(move |y| along(0).map(move |x| [x, y, z])));
        ids.map(move |id| {
            let size = |axis: usize| whole[axis].min(grid[axis] - id[axis] * whole[axis]);
            (id, [0, 1, 2].map(size))
        })
    }

    pub fn wave_width(&self) -> usize {
        64 >> (self.descriptor.properties >> 10 & 1)
    }

    /// Starts wave `index` of the workgroup `group`, which has `size` work-items on each axis.
    pub fn start(&self, wave: &mut Wave, index: usize, group: [u32; 3], size: [u32; 3]) {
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
        // gfx12 reads the workgroup's id, and the wave's number in it, from here instead.
        let ids = [
            group[2] << 16 | group[1] & 0xffff,
            (index as u32) << 25,
            group[0],
        ];
        wave.sgprs[TTMP + 7..][..3].copy_from_slice(&ids);
        wave.mode = Mode::at_launch(self.descriptor.resources1);
        let first = (index * width) as u32;
        let count = (size.iter().product::<u32>() - first).min(width as u32);
        wave.write(Place::Scalar(EXEC, 2), 0, u64::MAX >> (64 - count));
        let [mut x, mut y, mut z] = work_item(first, size);
        for lane in 0..count as usize {
            wave.vgprs[0][lane] = if self.packs_ids {
                x | y << 10 | z << 20
            } else {
                x
            };
            (wave.vgprs[1][lane], wave.vgprs[2][lane]) = (y, z);
            x += 1;
            if x == size[0] {
                (x, y, z) = if y + 1 == size[1] {
                    (0, 0, z + 1)
                } else {
                    (0, y + 1, z)
                };
            }
        }
        wave.private.resize(
            self.packet.private_bytes.next_multiple_of(16) as usize * 64,
            0,
        );
    }
}

/// The id of work-item `number` in a workgroup of this size.
pub fn work_item(number: u32, [x, y, _]: [u32; 3]) -> [u32; 3] {
    [number % x, number / x % y, number / x / y]
}
