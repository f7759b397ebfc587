//! Each architecture's resources, and the units in which it allocates them. The figures are LLVM's.

use crate::error::Reason;
use crate::{Error, Result, Target};

/// Each row has the processors, the wave slots per SIMD, `[VGPRs per SIMD lane, allocation unit]`,
/// and `[KiB of shared memory per compute unit, allocation unit in bytes]`.
#[rustfmt::skip]
const PROCESSORS: &[(&str, u32, [u32; 2], [usize; 2])] = &[
    ("gfx900 gfx902 gfx904 gfx906 gfx908 gfx909 gfx90c",        10, [256, 4],   [64, 512]),
    ("gfx90a gfx940 gfx941 gfx942",                              8, [512, 8],   [64, 512]),
    ("gfx950",                                                   8, [512, 8],   [160, 1280]),
    ("gfx1010 gfx1011 gfx1012 gfx1013",                         20, [1024, 8],  [64, 512]),
    ("gfx1030 gfx1031 gfx1032 gfx1033 gfx1034 gfx1035 gfx1036", 16, [1024, 16], [64, 1024]),
    ("gfx1102 gfx1103 gfx1150 gfx1152 gfx1153 gfx1154",         16, [1024, 16], [64, 1024]),
    ("gfx1170 gfx1171 gfx1172",                                 16, [1024, 16], [64, 1024]),
    ("gfx1100 gfx1101 gfx1151 gfx1200 gfx1201",                 16, [1536, 24], [64, 1024]),
    ("gfx1250 gfx1251",                                         16, [1024, 16], [320, 2048]),
    ("gfx1310",                                                 16, [1024, 16], [96, 1024]),
];

/// The SGPRs of a gfx9 SIMD. Later processors never run out of them.
pub(super) const SGPRS: u32 = 800;
const SGPR_GRANULE: u32 = 16;
/// The SGPRs that each wave gets for the trap handler, on top of its own.
const TRAP_HANDLER_SGPRS: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Hardware {
    major: u32,
    /// Whether compute units have two SIMDs each and come in pairs, which WGP (workgroup processor)
    /// mode joins. Otherwise they have four SIMDs each.
    pub paired: bool,
    /// Wave slots per SIMD.
    pub max_waves: u32,
    vgprs: u32,
    vgpr_granule: u32,
    shared_bytes: usize,
    shared_granule: usize,
}

impl Hardware {
    pub fn of(target: &Target) -> Result<Self> {
        let processor = target.processor().trim_end_matches("-strict");
        let row = (PROCESSORS.iter()).find(|row| row.0.split(' ').any(|name| name == processor));
        let Some(&(_, max_waves, [vgprs, vgpr_granule], [shared_kib, shared_granule])) = row else {
            let known: Vec<_> = PROCESSORS.iter().map(|row| row.0).collect();
            return Err(Error::not_supported(
                format!("calculating occupancy for {processor}"),
                Reason::Architecture,
                format!(
                    "its register file is not known; ask a loaded function, or name one of {}",
                    known.join(" ")
                ),
            ));
        };
        Ok(Self {
            major: target.major(),
            paired: target.major() >= 10 && !processor.starts_with("gfx125"),
            max_waves,
            vgprs,
            vgpr_granule,
            shared_bytes: shared_kib << 10,
            shared_granule,
        })
    }

    pub fn has_wave32(self) -> bool {
        self.major >= 10
    }

    /// The fewest VGPRs and SGPRs for which a kernel descriptor's `COMPUTE_PGM_RSRC1` would have
    /// this value. Each field counts blocks of registers, less one.
    pub fn reserved_registers(self, rsrc1: u32, wave_size: u32) -> [u32; 2] {
        let vgpr_block = match (self.has_wave32(), wave_size) {
            (false, _) => self.vgpr_granule,
            (true, 32) if self.paired => 8,
            (true, 32) => 16,
            (true, _) => 4,
        };
        let sgpr_block = if self.has_wave32() { 0 } else { 8 };
        [
            (rsrc1 & 0x3f) * vgpr_block + 1,
            (rsrc1 >> 6 & 0xf) * sgpr_block + 1,
        ]
    }

    /// Waves per SIMD that the vector registers hold.
    pub fn vgpr_waves(self, vgprs: u32, wave_size: u32) -> u32 {
        // A wave64 on a 32-lane SIMD takes two registers for each of its own.
        let width = 1 + u32::from(self.has_wave32() && wave_size == 64);
        let granules = vgprs.max(1).div_ceil(self.vgpr_granule / width);
        self.vgprs / self.vgpr_granule / granules
    }

    /// Waves per SIMD that the scalar registers hold.
    pub fn sgpr_waves(self, sgprs: u32) -> u32 {
        if self.has_wave32() {
            return self.max_waves;
        }
        SGPRS / SGPR_GRANULE / (sgprs.div_ceil(SGPR_GRANULE) + TRAP_HANDLER_SGPRS / SGPR_GRANULE)
    }

    /// The most shared memory that each of `blocks` blocks on one multiprocessor can have.
    pub fn shared_bytes_each(self, blocks: u32, wgp_mode: bool) -> usize {
        let pool = self.shared_bytes << u32::from(wgp_mode);
        let share = pool / self.shared_granule / blocks as usize * self.shared_granule;
        // Before gfx13, one block can address only a single compute unit's half of the pool.
        match self.major {
            ..13 => share.min(self.shared_bytes),
            _ => share,
        }
    }

    /// How many blocks with `bytes` of shared memory each fit one multiprocessor.
    pub fn shared_blocks(self, bytes: usize, wgp_mode: bool) -> u32 {
        if bytes > self.shared_bytes_each(1, wgp_mode) {
            return 0;
        }
        let granules = (self.shared_bytes << u32::from(wgp_mode)) / self.shared_granule;
        let blocks = granules.checked_div(bytes.div_ceil(self.shared_granule));
        blocks.map_or(u32::MAX, |blocks| blocks as u32)
    }
}
