//! Which GPU a HIP ordinal stands for.
//!
//! HIP reports a PCI address and a UUID, but partitions of one GPU can share both, and then only
//! their order tells them apart. So we apply the visibility masks as the runtimes do, and check the
//! resulting list against the address of every HIP device.

use super::gpu::{Gpu, gpus, or_none};
use crate::error::Reason;
use crate::{Error, Result, hip};

impl Gpu {
    /// The GPU behind a HIP device.
    ///
    /// HIP tells partitions apart only by their order, which is worked out from the visibility
    /// masks. These must still be as they were when HIP started.
    ///
    /// [`Gpu`] has an example.
    ///
    /// # Errors
    /// Those of [`gpus`] and [`hip::Device::properties`]. [`Error::NotSupported`] for a partition,
    /// if the masks do not account for HIP's list.
    pub fn from_hip(device: hip::Device) -> Result<Self> {
        identify(device, &gpus()?)
    }

    /// Its HIP device, or `None` if a mask hides it or HIP cannot drive it.
    ///
    /// [`Gpu`] has an example.
    ///
    /// # Errors
    /// Those of [`hip::devices`] but `NoGpu`, and those of [`Gpu::from_hip`].
    pub fn hip(&self) -> Result<Option<hip::Device>> {
        for device in or_none(hip::devices())? {
            // A failure on another GPU must not fail this call.
            if is_on_chip(&device, self) && Self::from_hip(device)? == *self {
                return Ok(Some(device));
            }
        }
        Ok(None)
    }
}

/// Whether HIP's device is on the same chip as `gpu`. One that HIP cannot describe is not.
fn is_on_chip(device: &hip::Device, gpu: &Gpu) -> bool {
    let address = device.properties().map(|it| it.pci_address());
    address.is_ok_and(|at| at.is_same_chip(gpu.pci_address()))
}

fn identify(device: hip::Device, all: &[Gpu]) -> Result<Gpu> {
    let address = device.properties()?.pci_address();
    let mut candidates = all
        .iter()
        .filter(|gpu| address.is_same_chip(gpu.pci_address()));
    if let (Some(only), None) = (candidates.next(), candidates.next()) {
        return Ok(*only);
    }

    let mask = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok());
    let order = apply(mask.as_deref(), &seen_by_hsa(all)?, Gpu::unique_id);
    let devices = hip::devices()?;
    let agrees = |(device, gpu)| is_on_chip(device, gpu);
    if order.len() == devices.len() && devices.iter().zip(&order).all(agrees) {
        return Ok(order[device.ordinal()]);
    }
    Err(Error::not_supported(
        format!("telling which GPU at {address} is HIP's {device}"),
        Reason::Device,
        "the visibility masks, as they are now, do not account for HIP's list. Set them to plain \
         lists of numbers before the program starts",
    ))
}

#[cfg(feature = "hsa")]
fn seen_by_hsa(_: &[Gpu]) -> Result<Vec<Gpu>> {
    crate::hsa::gpus()?.iter().map(Gpu::from_hsa).collect()
}

#[cfg(not(feature = "hsa"))]
fn seen_by_hsa(all: &[Gpu]) -> Result<Vec<Gpu>> {
    let Ok(mask) = std::env::var("ROCR_VISIBLE_DEVICES") else {
        return Ok(all.to_vec());
    };
    let uuids = Vec::from_iter(all.iter().map(Gpu::unique_id));
    let shown = crate::runtime::mask::unmasked(&mask, &uuids);
    Ok(shown.into_iter().map(|index| all[index]).collect())
}

/// The GPUs that HIP's visibility mask selects, in its order. An entry is an index or a prefix of a
/// UUID. A repeated entry is skipped, and an invalid one ends the list.
fn apply<T: Copy + PartialEq>(
    mask: Option<&str>,
    all: &[T],
    unique_id: impl Fn(&T) -> Option<u64>,
) -> Vec<T> {
    let Some(mask) = mask else {
        return all.to_vec();
    };
    let entry = |text: &str| match text.strip_prefix("GPU-") {
        Some(start) => all
            .iter()
            .find(|gpu| unique_id(gpu).is_some_and(|id| format!("{id:016x}").starts_with(start))),
        None => all.get(text.parse::<usize>().ok()?),
    };
    let mut left = Vec::new();
    for gpu in mask.split(',').map_while(entry) {
        if !left.contains(gpu) {
            left.push(*gpu);
        }
    }
    left
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_mask_reorders_and_ends_at_a_bad_entry() {
        let apply = |mask| super::apply(mask, &[0xa_u64, 0xb, 0xc], |id| Some(id << 60));
        assert_eq!(apply(None), [0xa, 0xb, 0xc]);
        assert_eq!(apply(Some("2,2,0,")), [0xc, 0xa]);
        assert_eq!(apply(Some("GPU-b0,7,0")), [0xb]);
        assert_eq!(apply(Some("-1,0")), []);
        assert_eq!(apply(Some("")), []);
    }
}
