//! A module's variables as buffers. All buffers of one variable share one order.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::{Arc, Weak};

use super::allocation::{Allocation, Origin, Region, Variable};
use crate::Result;
use crate::hip::stream::capture::KeepAlive;
use crate::hip::stream::handle::Stream;
use crate::hip::stream::order::{Access, Order};
use crate::runtime::{Lock, Rank};

/// The variables that have a buffer, or unfinished work of a dropped one, by their addresses.
static VARIABLES: Lock<BTreeMap<usize, Weak<Variable>>> = Lock::new(Rank::Pool, BTreeMap::new());

/// Returns an allocation for the variable at `base`. Kernels on `stream` may have written it by
/// name, so that stream counts as its last writer.
pub(in crate::hip) fn allocation(
    stream: &Stream,
    base: *mut c_void,
    bytes: usize,
    module: KeepAlive,
) -> Result<Arc<Allocation>> {
    let mut all = VARIABLES.lock();
    all.retain(|_, variable| variable.strong_count() > 0);
    let entry = all.entry(base.addr()).or_default();
    let variable = entry.upgrade().unwrap_or_else(|| {
        let (order, _module) = (Order::new(Some(stream.listed()), bytes), module.clone());
        Arc::new(Variable { order, _module })
    });
    *entry = Arc::downgrade(&variable);
    drop(all);
    let (origin, unused) = (Origin::Global(variable), Order::new(None, 0));
    let allocation = Allocation::new(stream.device(), base, origin, unused);
    let mut operation = stream.begin()?;
    if operation.is_live() {
        operation.uses(Region::new(&allocation, bytes), Access::Write)?;
    }
    Ok(allocation)
}
