//! Where a matrix's elements are in a buffer, and the checks of that.

use std::fmt;

use crate::{Error, Result};

/// The shape of a matrix, or of a batch of them, and where its elements are.
///
/// Element `(row, column)` of matrix `n` is at `n × batch stride + row × row stride + column × column
/// stride`. Strides count elements. [`Matrix::new`](super::Matrix::new) checks a layout.
///
/// ```
/// use rocm_safe::blas::Layout;
///
/// assert_eq!(Layout::row_major(2, 3).transposed(), Layout::column_major(3, 2));
///
/// // 12 heads of 32 columns, side by side in 16 rows.
/// let heads = Layout::strided([16, 32], [384, 1]).batched(12, 32);
/// assert_eq!((heads.matrices(), heads.rows(), heads.columns()), (12, 16, 32));
/// assert_eq!(heads.span(), Some(16 * 384));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "GemmConfig", alias = "StridedBatchedConfig", alias = "lda")]
pub struct Layout {
    matrices: Axis,
    rows: Axis,
    columns: Axis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Axis {
    len: usize,
    stride: usize,
}

impl Axis {
    const fn new(len: usize, stride: usize) -> Self {
        Self { len, stride }
    }
}

impl Layout {
    /// One row after another, as in C and NumPy.
    pub const fn row_major(rows: usize, columns: usize) -> Self {
        Self::strided([rows, columns], [columns, 1])
    }

    /// One column after another, as in Fortran and BLAS.
    pub const fn column_major(rows: usize, columns: usize) -> Self {
        Self::strided([rows, columns], [1, rows])
    }

    /// With these numbers of rows and columns, and these strides from one to the next.
    ///
    /// rocBLAS needs one stride to be 1, and the other to be at least the length of a row or column
    /// in that direction. The stride of a dimension of length 1 is ignored.
    pub const fn strided(shape: [usize; 2], strides: [usize; 2]) -> Self {
        Self {
            matrices: Axis::new(1, 0),
            rows: Axis::new(shape[0], strides[0]),
            columns: Axis::new(shape[1], strides[1]),
        }
    }

    /// The transpose: the same elements, with rows and columns swapped.
    #[must_use]
    pub const fn transposed(self) -> Self {
        Self {
            rows: self.columns,
            columns: self.rows,
            ..self
        }
    }

    /// A batch of `matrices` matrices, each `stride` elements after the one before.
    #[must_use]
    pub const fn batched(self, matrices: usize, stride: usize) -> Self {
        Self {
            matrices: Axis::new(matrices, stride),
            ..self
        }
    }

    /// The number of matrices, which is 1 unless it is [batched](Self::batched).
    pub const fn matrices(&self) -> usize {
        self.matrices.len
    }

    /// The number of rows of each matrix.
    pub const fn rows(&self) -> usize {
        self.rows.len
    }

    /// The number of columns of each matrix.
    pub const fn columns(&self) -> usize {
        self.columns.len
    }

    /// How many elements a buffer needs for it. `None` if that overflows.
    pub fn span(&self) -> Option<usize> {
        let axes = self.axes();
        if axes.iter().any(|axis| axis.len == 0) {
            return Some(0);
        }
        axes.iter().try_fold(1usize, |span, axis| {
            span.checked_add((axis.len - 1).checked_mul(axis.stride)?)
        })
    }

    fn axes(&self) -> [Axis; 3] {
        [self.matrices, self.rows, self.columns]
    }

    /// Converts it to rocBLAS's terms, if it lies within `len` elements.
    pub(super) fn check(&self, len: usize) -> Result<Checked> {
        let span = self.span();
        let span = span.ok_or_else(|| self.refusal("overflows the address space"))?;
        if span > len {
            return Err(self.refusal(&format!("needs {span} elements, and its buffer has {len}")));
        }
        // The stride from one `outer` to the next, if each is a run of `inner` elements.
        let leading = |inner: Axis, outer: Axis| {
            let least = inner.len.max(1);
            match () {
                () if span == 0 => Some(least),
                () if inner.len > 1 && inner.stride != 1 => None,
                () if outer.len == 1 => Some(least),
                () => (outer.stride >= least).then_some(outer.stride),
            }
        };
        let by_columns = leading(self.rows, self.columns);
        let Some(leading) = by_columns.or_else(|| leading(self.columns, self.rows)) else {
            let why = "has no stride of 1 beside one that clears a whole row or column";
            return Err(self.refusal(why));
        };
        let int = |number| {
            i32::try_from(number).map_err(|_| self.refusal("is past rocBLAS's limit of 2147483647"))
        };
        Ok(Checked {
            matrices: int(self.matrices.len)?,
            rows: int(self.rows.len)?,
            columns: int(self.columns.len)?,
            by_rows: by_columns.is_none(),
            leading: int(leading)?,
            // It is less than the span, which a buffer has room for.
            stride: match span > 0 && self.matrices.len > 1 {
                true => self.matrices.stride as i64,
                false => 0,
            },
        })
    }

    /// As [`Layout::check`], and no two elements may share an address.
    pub(super) fn check_output(&self, len: usize) -> Result<Checked> {
        let checked = self.check(len)?;
        // One matrix has been found not to overlap itself.
        if checked.matrices > 1 && !checked.is_empty() && !self.is_nested() {
            return Err(
                self.refusal("is written to, but its matrices overlap or interleave unevenly")
            );
        }
        Ok(checked)
    }

    /// Whether each stride is at least the extent of the axes with smaller strides, so that no
    /// elements overlap. The caller has checked that the span does not overflow.
    fn is_nested(&self) -> bool {
        let mut axes = self.axes();
        axes.sort_unstable_by_key(|axis| axis.stride);
        let mut axes = axes.iter().filter(|axis| axis.len > 1);
        let reach = axes.try_fold(1, |reach, axis| {
            (axis.stride >= reach).then(|| reach + (axis.len - 1) * axis.stride)
        });
        reach.is_some()
    }

    fn refusal(&self, why: &str) -> Error {
        Error::invalid_argument(format!("the layout {self} {why}"))
    }
}

/// Writes `2 × 3 (strides 3, 1)`, with the number of matrices first for a batch.
impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axes = &self.axes()[usize::from(self.matrices.len == 1)..];
        let list = |part: fn(&Axis) -> usize, between| {
            let numbers: Vec<_> = axes.iter().map(|axis| part(axis).to_string()).collect();
            numbers.join(between)
        };
        let (shape, strides) = (list(|it| it.len, " × "), list(|it| it.stride, ", "));
        write!(f, "{shape} (strides {strides})")
    }
}

/// A layout that lies within its buffer, in rocBLAS's terms. Nothing in it is negative.
#[derive(Clone, Copy, Debug)]
pub(super) struct Checked {
    pub matrices: i32,
    pub rows: i32,
    pub columns: i32,
    /// Whether it is row-major. rocBLAS expects column-major.
    pub by_rows: bool,
    /// The leading dimension: the stride between rows if row-major, and else between columns.
    pub leading: i32,
    /// The stride from one matrix to the next, which is 0 for a single one.
    pub stride: i64,
}

impl Checked {
    pub fn transposed(self) -> Self {
        Self {
            rows: self.columns,
            columns: self.rows,
            by_rows: !self.by_rows,
            ..self
        }
    }

    /// The column-major matrix that rocBLAS sees in this memory: a row-major one's transpose.
    pub fn stored(self) -> Self {
        match self.by_rows {
            true => self.transposed(),
            false => self,
        }
    }

    /// The index of the first matrix's last element, if it has any.
    pub fn last(&self) -> i64 {
        let stored = self.stored();
        i64::from(stored.columns - 1) * i64::from(self.leading) + i64::from(stored.rows - 1)
    }

    pub fn is_empty(&self) -> bool {
        self.matrices == 0 || self.rows == 0 || self.columns == 0
    }
}

impl fmt::Display for Checked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.matrices != 1 {
            write!(f, "{} × ", self.matrices)?;
        }
        write!(f, "{} × {}", self.rows, self.columns)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn places(shape: [usize; 3], strides: [usize; 3]) -> Vec<usize> {
        (0..3).fold(vec![0], |places, axis| {
            let along = |at: usize| (0..shape[axis]).map(move |n| at + n * strides[axis]);
            places.into_iter().flat_map(along).collect()
        })
    }

    #[test]
    fn c_is_told_of_the_same_elements_and_no_output_has_one_twice() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut batches_written = 0;
        for _ in 0..20_000 {
            let shape = [(); 3].map(|()| random.usize(..4));
            let strides = [12, 5, 5].map(|limit| random.usize(..limit));
            let layout = Layout::strided([shape[1], shape[2]], [strides[1], strides[2]]);
            let layout = layout.batched(shape[0], strides[0]);
            let wanted = places(shape, strides);
            let span = wanted.iter().max().map_or(0, |last| last + 1);
            assert_eq!(layout.span(), Some(span));
            assert!(span == 0 || layout.check(span - 1).is_err(), "{layout}");
            let Ok(c) = layout.check(span) else { continue };

            let (leading, stride) = (c.leading as usize, c.stride as usize);
            let (told, run) = match c.by_rows {
                true => ([stride, leading, 1], shape[2]),
                false => ([stride, 1, leading], shape[1]),
            };
            assert_eq!(places(shape, told), wanted, "{layout}");
            assert!(leading >= run.max(1), "{layout}");
            if layout.check_output(span).is_ok() {
                assert_eq!(
                    HashSet::<_>::from_iter(&wanted).len(),
                    wanted.len(),
                    "{layout}"
                );
                batches_written += usize::from(shape.iter().all(|&len| len > 1));
            }
        }
        assert!(batches_written > 20, "{batches_written}");
    }

    #[test]
    fn sizes_past_the_limits_are_refused() {
        let (big, most) = (1 << 31, isize::MAX as usize);
        for (layout, why) in [
            (Layout::row_major(usize::MAX, usize::MAX), "overflows"),
            (Layout::row_major(2, 2).batched(2, usize::MAX), "overflows"),
            (Layout::row_major(big, 1), "limit"),
            (Layout::row_major(0, big), "limit"),
            (Layout::strided([2, 2], [big, 1]), "limit"),
            (Layout::row_major(1, 1).batched(big, 0), "limit"),
            (Layout::strided([2, 2], [4, 2]), "stride of 1"),
            (Layout::strided([2, 3], [2, 1]), "stride of 1"),
        ] {
            let error = layout.check(most).unwrap_err().to_string();
            assert!(error.contains(why), "{error}");
        }
        assert!(Layout::row_major(big - 1, big - 1).check(most).is_ok());
    }
}
