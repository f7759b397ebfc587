//! Which lane and register has each element of a matrix.
//!
//! The layouts are those of AMD's matrix instruction calculator. It does not cover what gfx950
//! adds, which follows AMD's emulator, rocjitsu. `bits` are those of an element of A, B and D.

/// An element's lane, and its number among that lane's elements.
#[derive(Clone, Copy)]
pub struct Slot {
    pub lane: u8,
    pub index: u8,
}

/// Where the elements are, block by block and row by row.
pub struct Layout {
    /// A is `m × k`, and B is `k × n`.
    pub shape: [usize; 3],
    /// A sparse A has only two of every four columns.
    pub a: Vec<Slot>,
    pub b: Vec<Slot>,
    pub d: Vec<Slot>,
}

/// Deals the positions along k out to `groups` of lanes, `run` at a time. Gives the group that
/// gets position `inner`, and its index there.
fn deal(inner: usize, run: usize, groups: usize) -> (usize, usize) {
    (
        inner / run % groups,
        inner / run / groups * run + inner % run,
    )
}

/// The slots of all blocks. `place` gives the lane and the index from block, row and column.
fn slots(
    [blocks, rows, columns]: [usize; 3],
    place: impl Fn(usize, usize, usize) -> (usize, usize),
) -> Vec<Slot> {
    let slot = |n: usize| {
        let (lane, index) = place(n / columns / rows, n / columns % rows, n % columns);
        Slot {
            lane: lane as u8,
            index: index as u8,
        }
    };
    (0..blocks * rows * columns).map(slot).collect()
}

impl Layout {
    /// `results` is the number of elements of D in each lane. The last argument has the modifiers
    /// `cbsz`, `abid` and `blgp`.
    pub fn mfma(
        [m, n, k]: [usize; 3],
        bits: [usize; 3],
        results: usize,
        is_sparse: bool,
        [group, source, pattern]: [usize; 3],
    ) -> Self {
        let blocks = 64 * results / (m * n);
        let (groups, stored) = (64 / (m * blocks), k >> u32::from(is_sparse));
        // A lane's elements are consecutive along k, but for at most 16 bytes. Floats of 6 bits are
        // the exception.
        let run = |k: usize, bits: usize| (k / groups).min(if bits < 8 { 32 } else { 128 / bits });
        let input = |block: usize, outer: usize, inner: usize, run: usize| {
            let (group, index) = deal(inner, run, groups);
            (outer + m * (block + group * blocks), index)
        };
        // Rows that one lane has in consecutive registers, and blocks that share a register.
        let height: usize = if bits[2] == 64 { 1 } else { 4 };
        let (across, sharing) = (64 / n, (64 * height).div_ceil(m * n));
        Self {
            shape: [m, n, k],
            // One block of A can stand for a group of them.
            a: slots([blocks, m, stored], |block, i, inner| {
                let block = ((block >> group << group) + source) % blocks;
                input(block, i, inner, run(stored, bits[0]))
            }),
            // Some lanes of B can stand for others.
            b: slots([blocks, k, n], |block, inner, j| {
                let (lane, index) = input(block, j, inner, run(k, bits[1]));
                let lane = match pattern {
                    0 => lane,
                    1 | 2 => lane % 32 + 32 * (pattern - 1),
                    3 => (lane + 16) % 64,
                    _ => lane % 16 + 16 * (pattern - 4),
                };
                (lane, index)
            }),
            d: slots([blocks, m, n], |block, i, j| {
                (
                    j + n * (block % sharing + i / height % across * sharing),
                    block * (m * n / 64) + i / (height * across) * height + i % height,
                )
            }),
        }
    }

    /// Each 16 lanes hold a copy of A and of B, from which they compute their own rows of D.
    /// An element of 16 bits has a register to itself, and is in its `half`.
    pub fn wmma_gfx11(output_bits: usize, width: usize, half: usize) -> Self {
        let (copies, in_register) = (width / 16, 32 / output_bits);
        let m = 16 / copies;
        Self {
            shape: [m, 16, 16],
            a: slots([copies, m, 16], |copy, i, k| (17 * copy + i * copies, k)),
            b: slots([copies, 16, 16], |copy, k, j| (16 * copy + j, k)),
            d: slots([copies, m, 16], |copy, i, j| {
                (16 * copy + j, i * in_register + half)
            }),
        }
    }

    /// There are no copies: the two halves of a wave of 32 share each matrix. In a wave of 64, the
    /// upper lanes take over the second half of the registers, if there is more than one.
    pub fn wmma_gfx12(k: usize, bits: [usize; 3], width: usize, is_sparse: bool) -> Self {
        let place = |outer: usize, inner: usize, length: usize, run: usize, bits: usize| {
            let (group, index) = deal(inner, run.min(length / 2), 2);
            let is_split = width == 64 && length / 2 * bits > 32;
            let kept = length / if is_split { 4 } else { 2 };
            (outer + 16 * group + 32 * (index / kept), index % kept)
        };
        let sparse = u32::from(is_sparse);
        let (stored, run) = (k >> sparse, 64 / bits[0]);
        Self {
            shape: [16, 16, k],
            a: slots([1, 16, stored], |_, i, inner| {
                place(i, inner, stored, run, bits[0])
            }),
            b: slots([1, k, 16], |_, inner, j| {
                place(j, inner, k, run << sparse, bits[1])
            }),
            d: slots([1, 16, 16], |_, i, j| place(j, i, 16, 8, bits[2])),
        }
    }
}
