//! Asks the compiler whether it knows a target: `Workaround::UnknownTargetCrashes`.

use std::ffi::c_char;
use std::ptr;

use rocm_loader::MissingSymbol;

use crate::error::Reason;
use crate::hip::runtime::status::c_string;
use crate::runtime::Client;
use crate::runtime::call::{Callable, call};
use crate::runtime::startup;
use crate::{Error, Result, Target};

const TRIPLE: &str = "amdgcn-amd-amdhsa--";
const SUCCESS: u32 = 0;

// `amd_comgr_action_info_t` is a struct of one `uint64_t`, and is passed as one.
rocm_loader::function_table! {
    struct Comgr(rocm_loader::Library::Comgr);

    pub fn amd_comgr_get_isa_count(count: *mut usize) -> u32;
    pub fn amd_comgr_get_isa_name(index: usize, name: *mut *const c_char) -> u32;
    pub fn amd_comgr_create_action_info(action: *mut u64) -> u32;
    pub fn amd_comgr_action_info_set_isa_name(action: u64, name: *const c_char) -> u32;
    pub fn amd_comgr_destroy_action_info(action: u64) -> u32;
}

impl Callable for Comgr {
    type Status = u32;
    /// Whether the call succeeded.
    type Outcome = Result<bool>;

    fn client(&self) -> Client {
        Client::Hip
    }

    fn judge(&self, _: &'static str, returned: Result<u32, MissingSymbol>) -> Result<bool> {
        Ok(returned.map_err(startup::missing)? == SUCCESS)
    }
}

/// Makes the same comgr call that hiprtc does, so that an unknown target is `NotSupported`.
pub(super) fn check(target: &Target) -> Result<()> {
    let comgr = Comgr::load().map_err(startup::load_error)?;
    let name = c_string("the target", &format!("{TRIPLE}{target}"))?;
    let mut action = 0;
    // SAFETY: the action is used only once it is created, and the name is a C string.
    let known = unsafe {
        let created = call!(comgr.amd_comgr_create_action_info(&mut action));
        created? && {
            let set = call!(comgr.amd_comgr_action_info_set_isa_name(action, name.as_ptr()));
            let _ = call!(comgr.amd_comgr_destroy_action_info(action));
            set?
        }
    };
    if known {
        return Ok(());
    }
    let processors = processors(comgr);
    let why = if processors.iter().any(|known| known == target.processor()) {
        format!("{} does not have those features", target.processor())
    } else {
        format!("this compiler knows only {}", processors.join(", "))
    };
    let what = format!("compiling for {target}");
    Err(Error::not_supported(what, Reason::Architecture, why))
}

fn processors(comgr: &Comgr) -> Vec<String> {
    let mut count = 0;
    // SAFETY: the pointer is to a local. On failure the count stays 0.
    let _ = unsafe { call!(comgr.amd_comgr_get_isa_count(&mut count)) };
    let processor = |index| {
        let mut name = ptr::null();
        // SAFETY: the index is below the count, and the name that comes back is static.
        let name = unsafe {
            let _ = call!(comgr.amd_comgr_get_isa_name(index, &mut name));
            crate::types::text::from_pointer(name)
        };
        Some(name.strip_prefix(TRIPLE)?.to_owned())
    };
    (0..count).filter_map(processor).collect()
}
