//! The one way to call a C function.

use rocm_loader::MissingSymbol;

use crate::runtime::Client;

/// A raw crate's table of functions, and how its statuses are read.
pub(crate) trait Callable {
    /// What its functions return.
    type Status;
    /// What `call!` returns.
    type Outcome;

    /// The group of libraries whose rules for exit and fork apply to it.
    fn client(&self) -> Client;

    fn judge(
        &self,
        function: &'static str,
        returned: Result<Self::Status, MissingSymbol>,
    ) -> Self::Outcome;
}

/// Calls a function of a [`Callable`], and converts its status with [`Callable::judge`]. It needs
/// an `unsafe` block, as the call does, and the thread must hold a
/// [`Permit`](crate::runtime::Permit).
macro_rules! call {
    ($table:ident . $function:ident ( $($argument:expr),* $(,)? )) => {{
        use $crate::runtime::call::Callable as _;
        static SITE: $crate::runtime::exit::CallSite = $crate::runtime::exit::CallSite::new();
        let returned = $table.$function($($argument),*);
        SITE.passed($table.client());
        $table.judge(stringify!($function), returned)
    }};
}
pub(crate) use call;
