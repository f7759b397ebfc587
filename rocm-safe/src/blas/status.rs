//! rocBLAS's statuses, as our errors.

use std::ptr;

use rocblas_sys::{Rocblas, rocblas_status};
use rocm_loader::MissingSymbol;

use crate::error::{Detail, Library, NotSupported, Reason, Status};
use crate::runtime::Client;
use crate::runtime::call::Callable;
use crate::runtime::startup;
use crate::types::text;
use crate::{Error, Result};

impl Callable for Rocblas {
    type Status = rocblas_status;
    type Outcome = Result<()>;

    fn client(&self) -> Client {
        Client::Hip
    }

    fn judge(
        &self,
        function: &'static str,
        returned: Result<rocblas_status, MissingSymbol>,
    ) -> Result<()> {
        let code = returned.map_err(startup::missing)?;
        let status = Status::new(Library::Rocblas, function, code.0);
        let variant = match code {
            // The second says that more workspace would have been faster.
            rocblas_status::rocblas_status_success
            | rocblas_status::rocblas_status_perf_degraded => return Ok(()),
            rocblas_status::rocblas_status_not_implemented
            | rocblas_status::rocblas_status_excluded_from_build
            | rocblas_status::rocblas_status_arch_mismatch => {
                let why =
                    "this build of rocBLAS has no kernel for these types and sizes on this GPU";
                let error = NotSupported::new(function, Reason::LibraryVersion, why);
                return Err(Error::NotSupported(error.with_status(status)));
            }
            rocblas_status::rocblas_status_memory_error => Error::OutOfMemory,
            rocblas_status::rocblas_status_invalid_size
            | rocblas_status::rocblas_status_invalid_value => Error::InvalidArgument,
            _ => Error::Call,
        };
        // SAFETY: rocBLAS returns a static string for any code.
        let name = unsafe {
            text::from_pointer(self.rocblas_status_to_string(code).unwrap_or(ptr::null()))
        };
        Err(variant(Detail::new(name).with_status(status)))
    }
}
