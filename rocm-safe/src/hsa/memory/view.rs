//! HSA's names for the views.

use super::allocation::Allocation;
use crate::types::view::{View, ViewMut};

/// A range of a [`Buffer`](crate::hsa::Buffer) that may be read. Its methods are those of [`View`].
///
/// Copies and kernels take it as they take `&buffer`.
pub type BufferView<'a, T> = View<'a, T, Allocation>;

/// A range of a [`Buffer`](crate::hsa::Buffer) that may be written. Its methods are those of
/// [`ViewMut`].
///
/// Copies and kernels take it as they take `&mut buffer`. Work on it is ordered as if it wrote the
/// whole buffer.
///
/// ```no_run
/// use rocm_safe::hsa;
///
/// let mut x = hsa::gpus()?[0].local_pool()?.upload(&[1u16, 2, 3, 4])?;
/// let (head, mut tail) = x.split_at_mut(2)?;
/// hsa::copy(&head, &mut tail)?;
/// hsa::copy_from_host(&[9u8, 0], tail.cast()?.slice_mut(2..)?)?;
/// assert_eq!(x.to_vec()?, [1, 2, 1, 9]);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
pub type BufferViewMut<'a, T> = ViewMut<'a, T, Allocation>;
