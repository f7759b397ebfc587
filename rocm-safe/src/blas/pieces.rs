//! Cuts a product into pieces that rocBLAS's kernels get right.
//!
//! `Workaround::ProductWraps`: the kernels keep three numbers in 32 bits, which a large product
//! overflows. These are the batch stride, the number of threads along the rows, and the bytes by
//! which the loop over the inner dimension advances in each iteration.

use std::ffi::c_void;

use super::layout::Checked;

/// Kernels have up to 64 threads for a row.
const MOST_ROWS: i32 = 1 << 24;
/// One iteration of the inner loop covers fewer than 2¹⁶ terms. So its step in bytes fits 32 bits
/// if the terms are less than this far apart.
const FAR_BYTES: u64 = 1 << 16;

/// A matrix, or a batch, with its type erased.
#[derive(Clone, Copy, Debug)]
pub(super) struct Operand {
    pub start: *mut c_void,
    pub element_bytes: usize,
    pub layout: Checked,
}

/// `c = a × b`, with shapes that go together.
#[derive(Clone, Copy, Debug)]
pub(super) struct Piece {
    pub a: Operand,
    pub b: Operand,
    pub c: Operand,
    /// Whether an earlier piece has already written partial sums to `c`, so that this one must use
    /// a `beta` of 1.
    pub continues: bool,
}

/// The dimension along which a piece is halved.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cut {
    Batch,
    Rows,
    Sums,
}

impl Operand {
    pub fn new<T>(start: *const T, layout: Checked) -> Self {
        Self {
            start: start.cast_mut().cast(),
            element_bytes: size_of::<T>(),
            layout,
        }
    }

    fn transposed(mut self) -> Self {
        self.layout = self.layout.transposed();
        self
    }

    fn row_stride(&self) -> i64 {
        match self.layout.by_rows {
            true => self.layout.leading.into(),
            false => 1,
        }
    }

    /// Whether the step of a loop over its rows could overflow.
    fn is_deep(&self) -> bool {
        let apart = self.row_stride() as u64 * self.element_bytes as u64;
        let rows = self.layout.rows as u64;
        apart >= FAR_BYTES && rows > 1 && apart.saturating_mul(rows) > 1 << 32
    }

    fn after(mut self, elements: i64) -> Self {
        self.start = (self.start).wrapping_byte_add(elements as usize * self.element_bytes);
        self
    }

    fn halves_of_rows(self) -> [Self; 2] {
        let half = self.layout.rows / 2;
        let [mut first, mut second] = [self, self.after(i64::from(half) * self.row_stride())];
        (first.layout.rows, second.layout.rows) = (half, self.layout.rows - half);
        [first, second]
    }

    /// An operand that is not batched goes to both halves unchanged.
    fn halves_of_batch(self) -> [Self; 2] {
        let half = self.layout.matrices / 2;
        let second = self.after(i64::from(half) * self.layout.stride);
        [(self, half), (second, self.layout.matrices - half)].map(|(mut part, matrices)| {
            part.layout.matrices = matrices.max(1);
            if matrices <= 1 {
                part.layout.stride = 0;
            }
            part
        })
    }
}

impl Piece {
    /// The whole product, transposed if needed, as rocBLAS takes only a column-major `c`.
    /// `c` is not empty.
    pub fn whole(a: Operand, b: Operand, c: Operand) -> Self {
        // (a × b)ᵀ = bᵀ × aᵀ.
        let (a, b, c) = match c.layout.by_rows {
            true => (b.transposed(), a.transposed(), c.transposed()),
            false => (a, b, c),
        };
        let continues = false;
        Self { a, b, c, continues }
    }

    /// Where it must be cut, if it is too large.
    pub fn cut(&self) -> Option<Cut> {
        let Self { a, b, c, .. } = self;
        if a.layout.stride.max(b.layout.stride).max(c.layout.stride) > u32::MAX.into() {
            Some(Cut::Batch)
        } else if c.layout.rows > MOST_ROWS {
            Some(Cut::Rows)
        } else {
            (a.transposed().is_deep() || b.is_deep()).then_some(Cut::Sums)
        }
    }

    /// The two pieces that replace it, in the order in which they must run.
    pub fn halves(&self, cut: Cut) -> [Self; 2] {
        let Self { a, b, c, .. } = *self;
        let [a, b, c] = match cut {
            Cut::Batch => [a, b, c].map(Operand::halves_of_batch),
            Cut::Rows => [a.halves_of_rows(), [b; 2], c.halves_of_rows()],
            Cut::Sums => {
                let a = a.transposed().halves_of_rows().map(Operand::transposed);
                [a, b.halves_of_rows(), [c; 2]]
            }
        };
        [0, 1].map(|n| Self {
            a: a[n],
            b: b[n],
            c: c[n],
            continues: self.continues || (n, cut) == (1, Cut::Sums),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::ptr;

    use super::*;
    use crate::blas::Layout;

    fn whole(layouts: [Layout; 3]) -> Piece {
        let operand = |it: Layout| Operand::new(ptr::null::<f32>(), it.check(usize::MAX).unwrap());
        let [a, b, c] = layouts.map(operand);
        Piece::whole(a, b, c)
    }

    /// The simulator would take hours for such a product.
    #[test]
    fn a_tall_product_is_cut_across_its_rows() {
        let (rows, half) = ((1 << 24) + 1, 1 << 23);
        let (a, b) = (Layout::row_major(rows, 3), Layout::row_major(3, 2));
        let tall = whole([a, b, Layout::column_major(rows, 2)]);
        let told = tall.halves(tall.cut().unwrap()).map(|it| {
            assert!(!it.continues && it.cut().is_none());
            [it.a, it.b, it.c].map(|it| (it.start.addr() / 4, it.layout.rows as usize))
        });
        assert_eq!(told[0], [(0, half), (0, 3), (0, half)]);
        assert_eq!(told[1], [(3 * half, half + 1), (0, 3), (half, half + 1)]);
    }

    #[test]
    fn factors_of_4_gib_stay_whole() {
        let square = Layout::row_major(1 << 15, 1 << 15);
        assert!(whole([square; 3]).cut().is_none());
    }
}
