//! Keeps calls out of a library whose state an exit has destroyed, or a fork has copied mid-call.

use super::{Command, Driver, Fault, Found, Item, Raw, Setting, Sysfs};
use crate::process::{Client, Permit};
use crate::smi::{Backend, BadPage, XgmiEvent};

/// Leave to use the library and its locks.
pub(super) fn permit() -> Raw<Permit> {
    Permit::request(Client::Smi).map_err(|refusal| Fault::Closed(refusal.message()))
}

/// A library whose every use holds a [`Permit`].
pub(super) struct Gated<D>(pub(super) D);

impl<D> Gated<D> {
    fn with<T>(&self, work: impl FnOnce(&D) -> Raw<T>) -> Raw<T> {
        let _permit = permit()?;
        work(&self.0)
    }
}

impl<D: Driver> Driver for Gated<D> {
    fn backend(&self) -> Backend {
        self.0.backend()
    }

    fn gpus(&self) -> &[Sysfs] {
        self.0.gpus()
    }

    fn read(&self, gpu: u32, item: Item, found: &mut Found) {
        match permit() {
            Ok(_permit) => self.0.read(gpu, item, found),
            Err(fault) => found.number(item, Err(fault)),
        }
    }

    fn write(&self, gpu: u32, setting: Setting) -> Raw<()> {
        self.with(|driver| driver.write(gpu, setting))
    }

    fn bad_pages(&self, gpu: u32) -> Raw<Vec<BadPage>> {
        self.with(|driver| driver.bad_pages(gpu))
    }

    fn process_ids(&self) -> Raw<Vec<u32>> {
        self.with(D::process_ids)
    }

    fn process_gpus(&self, pid: u32) -> Raw<Vec<u32>> {
        self.with(|driver| driver.process_gpus(pid))
    }

    fn process_usage(&self, pid: u32) -> Raw<[u64; 2]> {
        self.with(|driver| driver.process_usage(pid))
    }

    fn create_counter(&self, gpu: u32, event: XgmiEvent) -> Raw<usize> {
        self.with(|driver| driver.create_counter(gpu, event))
    }

    unsafe fn counter(&self, handle: usize, command: Command) -> Raw<u64> {
        // SAFETY: the caller's promise.
        self.with(|driver| unsafe { driver.counter(handle, command) })
    }
}
