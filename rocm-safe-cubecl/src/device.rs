//! How CubeCL and Burn name a GPU.

use cubecl_common::device::{Device, DeviceId};

/// A GPU, by HIP's number for it. The default is the first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RocmDevice {
    index: u16,
}

impl RocmDevice {
    /// If there is no such GPU, reading or synchronizing on it returns an error that says why.
    pub fn new(index: u16) -> Self {
        Self { index }
    }

    /// HIP's number for this GPU.
    pub fn index(self) -> u16 {
        self.index
    }
}

impl Device for RocmDevice {
    fn from_id(id: DeviceId) -> Self {
        Self::new(id.index_id)
    }

    fn to_id(&self) -> DeviceId {
        DeviceId::new(0, self.index)
    }
}

#[cfg(feature = "burn")]
impl burn_backend::DeviceOps for RocmDevice {}
