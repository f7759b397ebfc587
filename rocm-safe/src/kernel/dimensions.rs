//! The shape of a launch, whichever library launches it.

use std::fmt;

use crate::{Error, Result};

/// The largest grid. Up to 6.3 HIP accepts more along y and z, but from 6.4 on it refuses that.
pub(crate) const MAX_GRID: Dim3 = Dim3::new(i32::MAX as u32, 65_535, 65_535);

/// A size along x, y and z. Made from a `u32`, or from a tuple or array of two or three.
///
/// ```
/// # #[cfg(feature = "hip")] {
/// use rocm_safe::hip::Dim3;
///
/// assert_eq!(Dim3::from((4, 2)), Dim3::new(4, 2, 1));
/// # }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "dim3")]
pub struct Dim3([u32; 3]);

impl Dim3 {
    /// A size in all three dimensions.
    pub const fn new(x: u32, y: u32, z: u32) -> Self {
        Self([x, y, z])
    }

    /// The size along x.
    pub const fn x(self) -> u32 {
        self.0[0]
    }

    /// The size along y.
    pub const fn y(self) -> u32 {
        self.0[1]
    }

    /// The size along z.
    pub const fn z(self) -> u32 {
        self.0[2]
    }

    /// Saturates at `u64::MAX`.
    #[inline]
    pub(crate) fn volume(self) -> u64 {
        (u64::from(self.x()) * u64::from(self.y())).saturating_mul(self.z().into())
    }
}

impl From<u32> for Dim3 {
    fn from(x: u32) -> Self {
        Self::new(x, 1, 1)
    }
}

impl From<(u32, u32)> for Dim3 {
    fn from((x, y): (u32, u32)) -> Self {
        Self::new(x, y, 1)
    }
}

impl From<(u32, u32, u32)> for Dim3 {
    fn from((x, y, z): (u32, u32, u32)) -> Self {
        Self::new(x, y, z)
    }
}

impl From<[u32; 2]> for Dim3 {
    fn from([x, y]: [u32; 2]) -> Self {
        Self::new(x, y, 1)
    }
}

impl From<[u32; 3]> for Dim3 {
    fn from(sizes: [u32; 3]) -> Self {
        Self(sizes)
    }
}

impl From<Dim3> for [u32; 3] {
    fn from(sizes: Dim3) -> Self {
        sizes.0
    }
}

/// Writes `16x16x1`.
impl fmt::Display for Dim3 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}x{}x{}", self.x(), self.y(), self.z()))
    }
}

/// The grid, block and dynamic shared memory of a launch. The launch checks them.
///
/// ```
/// use rocm_safe::hip::LaunchConfig;
///
/// assert_eq!(LaunchConfig::for_elements(1000, 256)?, LaunchConfig::new(4, 256));
/// let tiles = LaunchConfig::new((8, 8), (16, 16)).with_shared_bytes(2048);
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LaunchConfig {
    grid: Dim3,
    block: Dim3,
    shared_bytes: usize,
}

impl LaunchConfig {
    /// A `grid` of blocks, each a `block` of threads, with no dynamic shared memory.
    pub fn new(grid: impl Into<Dim3>, block: impl Into<Dim3>) -> Self {
        Self {
            grid: grid.into(),
            block: block.into(),
            shared_bytes: 0,
        }
    }

    /// Enough blocks of `block_size` threads to give each of `elements` a thread.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when either is 0, or the threads do not fit a `u32`.
    #[doc(alias = "for_num_elems")]
    pub fn for_elements(elements: usize, block_size: u32) -> Result<Self> {
        if elements == 0 || block_size == 0 {
            return Err(Error::invalid_argument(format!(
                "a launch cannot be empty: {elements} elements in blocks of {block_size}"
            )));
        }
        u32::try_from(elements.div_ceil(block_size as usize))
            .ok()
            .filter(|blocks| blocks.checked_mul(block_size).is_some())
            .map(|blocks| Self::new(blocks, block_size))
            .ok_or_else(|| {
                Error::invalid_argument(format!(
                    "{elements} elements need more than {} threads: let each thread take several",
                    u32::MAX
                ))
            })
    }

    /// Sets the dynamic shared memory (LDS) of each block, in bytes.
    #[must_use]
    pub fn with_shared_bytes(mut self, bytes: usize) -> Self {
        self.shared_bytes = bytes;
        self
    }

    /// The blocks in the grid.
    pub fn grid(&self) -> Dim3 {
        self.grid
    }

    /// The threads in a block.
    pub fn block(&self) -> Dim3 {
        self.block
    }

    /// The dynamic shared memory of each block, in bytes.
    pub fn shared_bytes(&self) -> usize {
        self.shared_bytes
    }
}
