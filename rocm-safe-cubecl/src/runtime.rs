//! The type that CubeCL programs are generic over.

use cubecl_common::device::{Device, DeviceId};
use cubecl_core::ir::TargetProperties;
use cubecl_core::zspace::{Shape, Strides};
use cubecl_runtime::client::ComputeClient;
use cubecl_runtime::runtime::Runtime;

use crate::device::RocmDevice;
use crate::kernels::Generator;
use crate::properties;
use crate::readback::Rows;
use crate::server::Server;

/// CubeCL's runtime for AMD GPUs.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct RocmRuntime;

impl Runtime for RocmRuntime {
    type Compiler = Generator;
    type Server = Server;
    type Device = RocmDevice;

    fn client(device: &RocmDevice) -> ComputeClient<Self> {
        ComputeClient::load(device)
    }

    /// Burn keeps its autotuning results under this name, so each architecture has its own.
    fn name(client: &ComputeClient<Self>) -> &'static str {
        client.info()
    }

    fn require_array_lengths() -> bool {
        true
    }

    fn max_cube_count() -> (u32, u32, u32) {
        properties::LEAST_MAX_GRID
    }

    fn can_read_tensor(shape: &Shape, strides: &Strides) -> bool {
        Rows::new(shape, strides, 1).is_ok()
    }

    fn target_properties() -> TargetProperties {
        properties::of_manual_mma()
    }

    fn enumerate_devices(_type_id: u16, _name: &&'static str) -> Vec<DeviceId> {
        let gpus = rocm_safe::hip::devices().unwrap_or_default();
        let indices = (0..=u16::MAX).take(gpus.len());
        indices.map(|it| RocmDevice::new(it).to_id()).collect()
    }
}
