//! Direct calls of rocm_smi or amd-smi, whose answers the tests take as their reference.

use std::sync::Once;

use rocm_safe::smi::{self, Device};

use crate::node::is_amd_smi;

/// Room for any output of any release.
pub type Room = [u64; 2048];

/// Calls one of the library's functions, and tells whether it succeeded.
pub fn call(name: &str, mut words: Vec<u64>) -> Option<()> {
    let kind = if is_amd_smi() {
        rocm_loader::Library::AmdSmi
    } else {
        rocm_loader::Library::RocmSmi
    };
    let library = rocm_loader::opened(kind).unwrap();
    words.resize(4, 0);
    // SAFETY: each of these functions takes up to four integers or pointers, in registers.
    let function: extern "C" fn(u64, u64, u64, u64) -> u32 =
        unsafe { std::mem::transmute(library.symbol(name)?) };
    (function(words[0], words[1], words[2], words[3]) == 0).then_some(())
}

/// The library's index or handle for a GPU.
pub fn handle(gpu: Device) -> u64 {
    static START: Once = Once::new();
    START.call_once(|| {
        smi::backend().unwrap();
        match is_amd_smi() {
            true => call("amdsmi_init", vec![2]).unwrap(),
            false => call("rsmi_init", vec![0]).unwrap(),
        }
    });
    let mut found = 0_u64;
    let out = &raw mut found as u64;
    if is_amd_smi() {
        let address = u64::from(gpu.pci_address().unwrap().bus()) << 8;
        call("amdsmi_get_processor_handle_from_bdf", vec![address, out]).unwrap();
        return found;
    }
    let is_it = |index: &u64| {
        let mut minor = 0_u32;
        let arguments = vec![*index, &raw mut minor as u64];
        call("rsmi_dev_drm_render_minor_get", arguments).unwrap();
        minor == gpu.render_minor().unwrap()
    };
    (0..).find(is_it).unwrap()
}

/// Calls rocm_smi's function or amd-smi's, with the GPU and then these numbers and the output.
pub fn raw(gpu: Device, names: [&str; 2], arguments: &[u64]) -> Option<Box<Room>> {
    let mut room = Box::new([0; 2048]);
    let words = [&[handle(gpu)], arguments, &[room.as_mut_ptr() as u64]].concat();
    call(names[usize::from(is_amd_smi())], words).map(|()| room)
}
