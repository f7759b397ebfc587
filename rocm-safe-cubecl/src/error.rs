//! Turns rocm-safe's errors into CubeCL's, with their messages.

use cubecl_common::backtrace::BackTrace;
use cubecl_runtime::compiler::CompilationError;
use cubecl_runtime::server::{IoError, LaunchError, ServerError};

/// A `ServerError` that `?` can make from either library's errors.
#[derive(Clone, Debug)]
pub(crate) struct Error(pub ServerError);

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(reason: impl Into<String>) -> Self {
        Self(ServerError::Generic {
            reason: reason.into(),
            backtrace: BackTrace::capture(),
        })
    }

    pub fn out_of_memory(reason: String) -> Self {
        let backtrace = BackTrace::capture();
        LaunchError::OutOfMemory { reason, backtrace }.into()
    }
}

impl From<rocm_safe::Error> for Error {
    fn from(error: rocm_safe::Error) -> Self {
        let reason = error.to_string();
        match error {
            rocm_safe::Error::OutOfMemory(_) => Self::out_of_memory(reason),
            rocm_safe::Error::Compile(_) => {
                let backtrace = BackTrace::capture();
                LaunchError::from(CompilationError::Generic { reason, backtrace }).into()
            }
            _ => Self::new(reason),
        }
    }
}

impl From<LaunchError> for Error {
    fn from(error: LaunchError) -> Self {
        Self(error.into())
    }
}

impl From<IoError> for Error {
    fn from(error: IoError) -> Self {
        match error {
            IoError::Execution(inner) => Self(*inner),
            other => Self(other.into()),
        }
    }
}

impl From<Error> for ServerError {
    fn from(error: Error) -> Self {
        error.0
    }
}
