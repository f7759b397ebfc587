//! Holds the value that was moved into a call that failed, for `Error::take_value`.

use std::any::Any;
use std::fmt;
use std::panic::AssertUnwindSafe;

/// A clone is empty, since the value has one owner.
#[derive(Default)]
pub(super) struct Returned(Option<AssertUnwindSafe<Box<dyn Any>>>);

// SAFETY: the promise that `new` asks for.
unsafe impl Send for Returned {}
// SAFETY: a shared reference gives no access to the value.
unsafe impl Sync for Returned {}

impl Returned {
    /// # Safety
    /// `value` may move to another thread, as a container of `Pod` elements may.
    pub(super) unsafe fn new(value: impl Any) -> Self {
        Self(Some(AssertUnwindSafe(Box::new(value))))
    }

    pub(super) fn take<T: Any>(&mut self) -> Option<T> {
        let value = self.0.take_if(|value| value.0.is::<T>())?;
        value.0.downcast().ok().map(|value| *value)
    }
}

impl Clone for Returned {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl fmt::Debug for Returned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Returned").field(&self.0.is_some()).finish()
    }
}
