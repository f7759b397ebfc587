//! rocRAND's statuses, as our errors.

use rocm_loader::MissingSymbol;
use rocrand_sys::{Rocrand, rocrand_status};

use crate::error::{Detail, Library, Status};
use crate::runtime::Client;
use crate::runtime::call::Callable;
use crate::runtime::startup;
use crate::{Error, Result};

impl Callable for Rocrand {
    type Status = rocrand_status;
    type Outcome = Result<()>;

    #[inline(always)]
    fn client(&self) -> Client {
        Client::Hip
    }

    #[inline]
    fn judge(
        &self,
        function: &'static str,
        returned: Result<rocrand_status, MissingSymbol>,
    ) -> Result<()> {
        match returned.map_err(startup::missing)? {
            rocrand_status::ROCRAND_STATUS_SUCCESS => Ok(()),
            code => Err(failure(function, code)),
        }
    }
}

#[cold]
fn failure(function: &'static str, code: rocrand_status) -> Error {
    let detail =
        |text| Detail::new(text).with_status(Status::new(Library::Rocrand, function, code.0));
    match code {
        rocrand_status::ROCRAND_STATUS_ALLOCATION_FAILED => {
            Error::OutOfMemory(detail("out of memory"))
        }
        rocrand_status::ROCRAND_STATUS_LAUNCH_FAILURE => {
            Error::Call(detail("rocRAND could not launch its kernel"))
        }
        _ => Error::Call(detail("rocRAND failed")),
    }
}
