//! Contexts: what is configured on each, and whether it is active.

use std::ffi::c_int;
use std::sync::Mutex;

use crate::api::*;

use crate::{OK, Status, counting, dispatches, first_id, lock, registration, tracing};

#[derive(Clone, Default)]
pub struct Context {
    pub id: rocprofiler_context_id_t,
    pub active: bool,
    pub counting: Vec<counting::Service>,
    pub dispatches: Option<dispatches::Service>,
    pub tracing: Vec<tracing::Subscription>,
}

static CONTEXTS: Mutex<Vec<Context>> = Mutex::new(Vec::new());

pub const NOT_FOUND: Status = Status::ROCPROFILER_STATUS_ERROR_CONTEXT_NOT_FOUND;

/// `change` must not call the tool.
pub fn with<T>(
    id: rocprofiler_context_id_t,
    change: impl FnOnce(&mut Context) -> Result<T, Status>,
) -> Result<T, Status> {
    let mut contexts = lock(&CONTEXTS);
    change(contexts.iter_mut().find(|c| c.id == id).ok_or(NOT_FOUND)?)
}

pub fn active() -> Vec<Context> {
    let contexts = lock(&CONTEXTS);
    contexts.iter().filter(|c| c.active).cloned().collect()
}

pub fn stop_all() {
    lock(&CONTEXTS).iter_mut().for_each(|c| c.active = false);
}

/// Turns a `Result` into a status, so that an exported function can use `?`.
pub fn status(body: impl FnOnce() -> Result<(), Status>) -> Status {
    body().err().unwrap_or(OK)
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_create_context(id: &mut rocprofiler_context_id_t) -> Status {
    status(|| {
        if id.handle != 0 {
            return Err(Status::ROCPROFILER_STATUS_ERROR_CONTEXT_ID_NOT_ZERO);
        }
        registration::check_initializing()?;
        let mut contexts = lock(&CONTEXTS);
        id.handle = first_id() + contexts.len() as u64;
        contexts.push(Context {
            id: *id,
            ..Context::default()
        });
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_start_context(id: rocprofiler_context_id_t) -> Status {
    status(|| {
        if registration::finalized() {
            return Err(Status::ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED);
        }
        if with(id, |c| Ok(c.dispatches.is_some() && !c.active))? {
            dispatches::start()?;
        }
        // A failed start leaves the context active, and starting it again then does nothing.
        if with(id, |c| Ok(std::mem::replace(&mut c.active, true)))? {
            return Ok(());
        }
        counting::start(id)
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_stop_context(id: rocprofiler_context_id_t) -> Status {
    status(|| {
        with(id, |context| {
            if !std::mem::take(&mut context.active) {
                return Err(NOT_FOUND);
            }
            counting::stop(context);
            Ok(())
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_context_is_active(
    id: rocprofiler_context_id_t,
    active: &mut c_int,
) -> Status {
    status(|| with(id, |c| Ok(c.active)).map(|is| *active = is.into()))
}
