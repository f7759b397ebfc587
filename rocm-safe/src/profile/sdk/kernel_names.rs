//! The names of kernels. The SDK reports each only once, when its code object is loaded.

use std::collections::{BTreeMap, VecDeque};
use std::mem::offset_of;
use std::sync::{Arc, OnceLock};

use rocprofiler_sys::*;

use super::Sdk;
use super::notices::{ENTER, Notice, Subscriber, payload};
use crate::Result;
use crate::runtime::{Lock, Rank};
use crate::types::text;

type Registered = rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t;

/// A dispatch may be reported after its kernel is unloaded, so this many such names are kept.
const UNLOADED_KEPT: usize = 16_384;

struct Names {
    by_id: BTreeMap<u64, Arc<str>>,
    /// The ids of unloaded kernels, oldest first.
    unloaded: VecDeque<u64>,
}

static NAMES: Lock<Names> = Lock::new(Rank::KernelNames, Names::new());

impl Names {
    const fn new() -> Self {
        Self {
            by_id: BTreeMap::new(),
            unloaded: VecDeque::new(),
        }
    }

    fn unload(&mut self, id: u64) {
        self.unloaded.push_back(id);
        if self.unloaded.len() > UNLOADED_KEPT
            && let Some(oldest) = self.unloaded.pop_front()
        {
            self.by_id.remove(&oldest);
        }
    }
}

/// Gathers names from now on. Works only inside the `prepare` closure of [`Sdk::configure`].
pub(crate) fn listen(sdk: &Sdk) -> Result<()> {
    static LISTENING: OnceLock<Result<()>> = OnceLock::new();
    let begin = || {
        let mut kinds = sdk.tracing_kinds()?.iter();
        let Some(kind) = kinds.find(|kind| kind.name == "code_object" && !kind.buffered) else {
            return Ok(());
        };
        let context = sdk.create_context()?;
        sdk.listen(context, kind, &NAMES)?;
        sdk.start(context)
    };
    LISTENING.get_or_init(begin).clone()
}

/// A kernel's name, or its number if the name is not known.
pub(crate) fn of(kernel_id: u64) -> Arc<str> {
    let name = NAMES.lock().by_id.get(&kernel_id).cloned();
    name.unwrap_or_else(|| format!("kernel {kernel_id}").into())
}

impl Subscriber for Lock<Names> {
    unsafe fn receive(&self, notice: &Notice, _: Option<&mut rocprofiler_user_data_t>) {
        if notice.operation == ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER
            // SAFETY: the caller's promise.
            && let Some(symbol) = unsafe { payload::<Registered>(notice, offset_of!(Registered, other_32)) }
        {
            // SAFETY: this is the payload of a symbol, and every release has this field.
            let id = unsafe { (*symbol).kernel_id };
            if notice.phase != ENTER {
                return self.lock().unload(id);
            }
            // SAFETY: as above, and the name is valid while the kernel is loaded.
            let name = unsafe { text::borrow((*symbol).kernel_name) };
            // The symbol is that of the kernel's descriptor.
            let name = name.strip_suffix(".kd").unwrap_or(&name);
            self.lock().by_id.insert(id, name.into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loading_and_unloading_kernels_does_not_grow_the_table_for_ever() {
        let mut names = Names::new();
        names.by_id.insert(0, "stays loaded".into());
        for id in 1..=40_000 {
            names.by_id.insert(id, "compiled for one request".into());
            names.unload(id);
        }
        assert_eq!(names.by_id.len(), UNLOADED_KEPT + 1);
        assert!(names.by_id.contains_key(&0) && names.by_id.contains_key(&40_000));
    }
}
