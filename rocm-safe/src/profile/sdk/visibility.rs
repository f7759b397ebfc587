//! Which GPUs HSA is going to see. Counting must be set up before HSA can be asked, and the SDK's
//! own answer is not HSA's (`Workaround::MisreadsMask`).

use std::fs::File;

use super::mask::unmasked;
use super::{Sdk, SdkAgent};
use crate::Result;

impl Sdk {
    /// The GPUs that `hsa::gpus` will give, in its order.
    pub(crate) fn visible_gpus(&self) -> Result<Vec<SdkAgent>> {
        let mut gpus = self.gpus()?;
        gpus.retain(|gpu| {
            let render_node = format!("/dev/dri/renderD{}", gpu.render_minor);
            File::options()
                .read(true)
                .write(true)
                .open(render_node)
                .is_ok()
        });
        let Some(mask) = std::env::var_os("ROCR_VISIBLE_DEVICES") else {
            return Ok(gpus);
        };
        let uuids: Vec<_> = gpus.iter().map(|gpu| gpu.property("unique_id")).collect();
        let left = unmasked(&mask.to_string_lossy(), &uuids);
        Ok(left.into_iter().map(|index| gpus[index]).collect())
    }
}
