//! The data-parallel modifier, by which a vector instruction's first source comes from another lane.

use crate::gpu::decode::syntax::Syntax;
use crate::gpu::execution::wave::{Wave, lanes};

pub struct Dpp {
    sources: [Option<usize>; 64],
    /// The lanes that the row and bank masks let write.
    enabled: u64,
    /// Whether a lane without a source reads zero. Otherwise it does not write.
    zero_fills: bool,
    /// Whether an idle lane is a source too.
    reads_idle: bool,
}

impl Dpp {
    pub fn parse(syntax: &Syntax) -> Option<Self> {
        // The control comes just before the masks. `dpp8` has none.
        let mut names = syntax
            .modifiers
            .iter()
            .filter_map(|word| word.split(':').next());
        let (control, rows, banks) = match syntax.value("dpp8") {
            Some(_) => ("dpp8", 15, 15),
            None => (
                names
                    .rfind(|&name| name == "row_mask")
                    .and(names.next_back())?,
                syntax.number("row_mask")?,
                syntax.number("bank_mask")?,
            ),
        };
        let by = syntax.number(control).unwrap_or(0) as usize;
        let source = |lane: usize| {
            let (row, column) = (lane & !15, lane % 16);
            match control {
                "quad_perm" => Some(lane & !3 | syntax.element(control, lane % 4)? as usize),
                "row_shl" => (column + by < 16).then_some(lane + by),
                "row_shr" => Some(row + column.checked_sub(by)?),
                "row_ror" => Some(row + (column + 16 - by) % 16),
                "wave_shl" => (lane < 63).then_some(lane + 1),
                "wave_shr" => lane.checked_sub(1),
                "wave_rol" => Some((lane + 1) % 64),
                "wave_ror" => Some((lane + 63) % 64),
                "row_mirror" => Some(lane ^ 15),
                "row_half_mirror" => Some(lane ^ 7),
                "row_bcast" if by == 15 => row.checked_sub(1),
                "row_bcast" => (lane > 31).then_some(31),
                "row_newbcast" | "row_share" => Some(row + by),
                "row_xmask" => Some(lane ^ by),
                "dpp8" => Some(lane & !7 | syntax.element(control, lane % 8)? as usize),
                _ => crate::fatal(format!("unknown DPP control `{control}`")),
            }
        };
        let is_enabled = |lane: &usize| rows >> (lane / 16) & banks >> (lane / 4 % 4) & 1 != 0;
        Some(Self {
            sources: std::array::from_fn(source),
            enabled: (0..64).filter(is_enabled).map(|lane| 1u64 << lane).sum(),
            zero_fills: control == "dpp8" || syntax.value("bound_ctrl").is_some(),
            reads_idle: syntax.number("fi") == Some(1),
        })
    }

    /// Moves a pair of registers between lanes, and gives the lanes that go on to write.
    pub fn exchange(&self, wave: &mut Wave, from: usize, to: usize) -> u64 {
        let (before, mut writes) = (*wave.pair(from), wave.exec() & self.enabled);
        let readable = if self.reads_idle {
            u64::MAX
        } else {
            wave.exec()
        };
        for lane in lanes(writes) {
            let source = self.sources[lane].filter(|source| readable >> source & 1 != 0);
            if source.is_none() && !self.zero_fills {
                writes &= !(1 << lane);
            }
            for (register, before) in wave.vgprs[to..].iter_mut().zip(&before) {
                register[lane] = source.map_or(0, |source| before[source]);
            }
        }
        writes
    }
}
