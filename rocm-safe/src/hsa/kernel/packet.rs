//! AQL packets, as the HSA system architecture lays them out.

use bytemuck::{Pod, Zeroable};
use hsa_sys::{
    hsa_fence_scope_t as Scope, hsa_packet_header_t as Field, hsa_packet_type_t as Kind,
};

use crate::kernel::dimensions::LaunchConfig;

/// The most signals that one barrier packet can wait for.
pub(in crate::hsa) const DEPENDENCIES: usize = 5;

/// Every packet has the barrier bit and a system-scope acquire fence. So it starts after the
/// previous packet has finished, and sees the writes that any agent has released.
const fn header(kind: Kind, release: Scope) -> u32 {
    kind.0 << Field::HSA_PACKET_HEADER_TYPE.0
        | 1 << Field::HSA_PACKET_HEADER_BARRIER.0
        | Scope::HSA_FENCE_SCOPE_SYSTEM.0 << Field::HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE.0
        | release.0 << Field::HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE.0
}

const RELEASE_SHIFT: u32 = Field::HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE.0;
/// As with HIP, every grid has three dimensions.
pub(in crate::hsa) const DIMENSIONS: u16 = 3;

#[derive(Clone, Copy)]
#[repr(C)]
pub(in crate::hsa) struct Packet {
    /// The header and the 16 bits after it. Storing them hands the packet to the GPU.
    pub(in crate::hsa) head: u32,
    pub(in crate::hsa) body: Body,
}

pub(in crate::hsa) type Body = [u32; 15];

// SAFETY: it is 16 `u32`s.
unsafe impl Zeroable for Packet {}
// SAFETY: as above.
unsafe impl Pod for Packet {}

impl Packet {
    /// `config` is checked, so that each number fits its field.
    #[inline]
    pub(in crate::hsa) fn dispatch(
        config: &LaunchConfig,
        private_bytes: u32,
        static_shared_bytes: usize,
        descriptor: u64,
        kernargs: u64,
    ) -> Self {
        let (grid, block) = (config.grid(), config.block());
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let kind = Kind::HSA_PACKET_TYPE_KERNEL_DISPATCH;
        let head = header(kind, Scope::HSA_FENCE_SCOPE_AGENT) | u32::from(DIMENSIONS) << 16;
        let shared_bytes = static_shared_bytes + config.shared_bytes();
        bytemuck::cast([
            pair(head, block.x() | block.y() << 16),
            pair(block.z(), grid.x() * block.x()),
            pair(grid.y() * block.y(), grid.z() * block.z()),
            pair(private_bytes, shared_bytes as u32),
            descriptor,
            kernargs,
            0,
            0,
        ])
    }

    /// A barrier packet that completes when any of the signals is 0, or at once if there are none.
    pub(in crate::hsa) fn barrier(signals: &[u64]) -> Self {
        let kind = match signals.len() {
            0 | 1 => Kind::HSA_PACKET_TYPE_BARRIER_AND,
            _ => Kind::HSA_PACKET_TYPE_BARRIER_OR,
        };
        let mut words = [0; 8];
        words[0] = header(kind, Scope::HSA_FENCE_SCOPE_AGENT).into();
        for (word, signal) in words[1..=DEPENDENCIES].iter_mut().zip(signals) {
            *word = *signal;
        }
        bytemuck::cast(words)
    }

    /// Makes the packet decrement `signal` when it finishes. Any agent may be waiting for that, so
    /// the writes of this and earlier packets are first released at system scope.
    #[inline]
    pub(in crate::hsa) fn signalling(mut self, signal: u64) -> Self {
        self.head &= !(0b11 << RELEASE_SHIFT);
        self.head |= Scope::HSA_FENCE_SCOPE_SYSTEM.0 << RELEASE_SHIFT;
        [self.body[13], self.body[14]] = bytemuck::cast::<_, [u32; 2]>(signal);
        self
    }
}

#[cfg(test)]
mod tests {
    use hsa_sys::hsa_kernel_dispatch_packet_t;

    use super::*;

    #[test]
    fn a_dispatch_is_laid_out_as_the_c_struct() {
        let config = LaunchConfig::new((2, 3, 5), (7, 11, 13)).with_shared_bytes(100);
        let packet = Packet::dispatch(&config, 17, 19, 1 << 40, 1 << 41);
        // SAFETY: both are 64 bytes, and any bytes are a value of the C struct.
        let c: hsa_kernel_dispatch_packet_t = unsafe { std::mem::transmute(packet) };
        let block = [c.workgroup_size_x, c.workgroup_size_y, c.workgroup_size_z];
        assert_eq!((block, c.reserved0), ([7, 11, 13], 0));
        assert_eq!([c.grid_size_x, c.grid_size_y, c.grid_size_z], [14, 33, 65]);
        assert_eq!((c.private_segment_size, c.group_segment_size), (17, 119));
        assert_eq!(c.kernel_object, 1 << 40);
        assert_eq!(c.kernarg_address.addr(), 1 << 41);
        // Three dimensions; release to the agent, acquire from the system, barrier, dispatch.
        assert_eq!(packet.head, 3 << 16 | 1 << 11 | 2 << 9 | 1 << 8 | 2);
    }
}
