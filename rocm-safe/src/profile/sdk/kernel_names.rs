//! The names of kernels. The SDK tells each only once, as its code is loaded.

use std::mem::offset_of;
use std::sync::{Arc, OnceLock};

use rocprofiler_sys::*;

use super::notices::payload;
use super::{ENTER, Notice, Sdk, Subscriber, text};
use crate::Result;
use crate::runtime::{Lock, Rank};

type Registered = rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t;

struct KernelNames {
    listening: OnceLock<Result<()>>,
    /// Names stay after an unload, as a dispatch may be reported later than that.
    /// The ids ascend, as they do when the SDK gives them out.
    by_id: Lock<Vec<(u64, Arc<str>)>>,
}

static NAMES: KernelNames = KernelNames {
    listening: OnceLock::new(),
    by_id: Lock::new(Rank::KernelNames, Vec::new()),
};

/// Gathers names from now on. Only inside the `prepare` of [`Sdk::configure`].
pub(crate) fn listen(sdk: &Sdk) -> Result<()> {
    let begin = || {
        let mut kinds = sdk.tracing_kinds()?.iter();
        let Some(kind) = kinds.find(|kind| kind.name == "code_object" && !kind.buffered) else {
            return Ok(());
        };
        let context = sdk.create_context()?;
        sdk.listen(context, kind, &NAMES)?;
        sdk.start(context)
    };
    NAMES.listening.get_or_init(begin).clone()
}

/// A kernel's name, or failing that its number.
pub(crate) fn of(kernel_id: u64) -> Arc<str> {
    let names = NAMES.by_id.lock();
    match names.binary_search_by_key(&kernel_id, |(id, _)| *id) {
        Ok(at) => Arc::clone(&names[at].1),
        Err(_) => format!("kernel {kernel_id}").into(),
    }
}

impl Subscriber for KernelNames {
    unsafe fn receive(&self, notice: &Notice, _: Option<&mut rocprofiler_user_data_t>) {
        if notice.operation == ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER
            && notice.phase == ENTER
            // SAFETY: the caller's promise.
            && let Some(symbol) = unsafe { payload::<Registered>(notice, offset_of!(Registered, other_32)) }
        {
            // SAFETY: this is the payload of a symbol, of which every release has these fields.
            let (id, name) = unsafe { ((*symbol).kernel_id, text((*symbol).kernel_name)) };
            // The symbol is that of the kernel's descriptor.
            let name = name.strip_suffix(".kd").unwrap_or(&name);
            let mut names = self.by_id.lock();
            match names.binary_search_by_key(&id, |(id, _)| *id) {
                Ok(at) => names[at].1 = name.into(),
                Err(at) => names.insert(at, (id, name.into())),
            }
        }
    }
}
