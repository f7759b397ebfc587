//! Each architecture's limits, as HIP 7.2 counts them. Those of later processors are LLVM's.

use crate::error::Reason;
use crate::{Error, Result, Target};

/// Processors, their VGPRs per SIMD lane, and how many are allocated at a time.
const REGISTER_FILES: &[(&str, u32, u32)] = &[
    ("gfx900 gfx902 gfx904 gfx906 gfx908 gfx909 gfx90c", 256, 4),
    ("gfx90a gfx942 gfx950", 512, 8),
    ("gfx1010 gfx1011 gfx1012 gfx1013", 1024, 8),
    ("gfx1030 gfx1031 gfx1032 gfx1033", 1024, 8),
    ("gfx1034 gfx1035 gfx1036", 1024, 8),
    ("gfx1102 gfx1103 gfx1150 gfx1152 gfx1153 gfx1154", 1024, 16),
    ("gfx1170 gfx1171 gfx1172 gfx1250 gfx1251", 1024, 16),
    ("gfx1100 gfx1101 gfx1151 gfx1200 gfx1201", 1536, 24),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Hardware {
    /// gfx10 or later: it has wave32, and SGPRs never run out.
    pub rdna: bool,
    /// Compute units have two SIMDs and come in pairs, which WGP mode joins. Others have four.
    pub paired: bool,
    pub shared_bytes: usize,
    vgprs: u32,
    vgpr_granule: u32,
}

/// HIP rounds with a mask, even where the granule is 24 and a mask is not rounding.
fn mask_up(count: u32, granule: u32) -> u32 {
    count.saturating_add(granule - 1) & !(granule - 1)
}

impl Hardware {
    pub fn of(target: &Target) -> Result<Self> {
        let processor = target.processor().trim_end_matches("-strict");
        let row = REGISTER_FILES
            .iter()
            .find(|row| row.0.split(' ').any(|name| name == processor));
        let Some(&(_, vgprs, vgpr_granule)) = row else {
            let known: Vec<_> = REGISTER_FILES.iter().map(|row| row.0).collect();
            return Err(Error::not_supported(
                format!("calculating occupancy for {processor}"),
                Reason::Architecture,
                format!(
                    "its register file is not known; ask a loaded function, or name one of {}",
                    known.join(" ")
                ),
            ));
        };
        let (paired, shared_kib) = match processor {
            "gfx950" => (false, 160),
            "gfx1250" | "gfx1251" => (false, 320),
            _ => (target.major() >= 10, 64),
        };
        Ok(Self {
            rdna: target.major() >= 10,
            paired,
            shared_bytes: shared_kib << 10,
            vgprs,
            vgpr_granule,
        })
    }

    /// Wave slots per SIMD.
    pub fn max_waves(self) -> u32 {
        if self.rdna { 16 } else { 8 }
    }

    /// Waves per SIMD that the vector registers hold.
    pub fn vgpr_waves(self, vgprs: u32, wave_size: u32) -> u32 {
        let halves = u32::from(self.rdna && wave_size == 64);
        let allocated = mask_up(vgprs, self.vgpr_granule >> halves);
        let waves = (self.vgprs >> halves).checked_div(allocated);
        waves.unwrap_or(self.max_waves())
    }

    /// Waves per SIMD that the scalar registers hold.
    pub fn sgpr_waves(self, sgprs: u32) -> u32 {
        let waves = 800_u32.checked_div(mask_up(sgprs, 16));
        waves.filter(|_| !self.rdna).unwrap_or(self.max_waves())
    }
}
