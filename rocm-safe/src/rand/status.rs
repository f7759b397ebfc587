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

    fn client(&self) -> Client {
        Client::Hip
    }

    fn judge(
        &self,
        function: &'static str,
        returned: Result<rocrand_status, MissingSymbol>,
    ) -> Result<()> {
        let code = returned.map_err(startup::missing)?;
        let status = Status::new(Library::Rocrand, function, code.0);
        let detail = |text| Detail::new(text).with_status(status);
        Err(match code {
            rocrand_status::ROCRAND_STATUS_SUCCESS => return Ok(()),
            rocrand_status::ROCRAND_STATUS_ALLOCATION_FAILED => {
                Error::OutOfMemory(detail("out of memory"))
            }
            rocrand_status::ROCRAND_STATUS_LAUNCH_FAILURE => {
                Error::Call(detail("rocRAND could not launch its kernel"))
            }
            _ => Error::Call(detail("rocRAND failed")),
        })
    }
}
