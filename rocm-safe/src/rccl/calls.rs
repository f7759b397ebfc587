//! The calls of a single rank. Each is a group of one.

use bytemuck::Pod;

use super::communicator::Communicator;
use super::element::{Element, Reduction};
use super::group::group;
use crate::Result;
use crate::hip::{DeviceView, DeviceViewMut};

impl Communicator {
    /// Combines all ranks' sources into each rank's destination, of the same length.
    ///
    /// # Errors
    /// [Those of any call](super#errors).
    #[doc(alias = "ncclAllReduce")]
    pub fn all_reduce<'a, T: Element>(
        &'a self,
        source: impl Into<DeviceView<'a, T>>,
        destination: impl Into<DeviceViewMut<'a, T>>,
        how: Reduction,
    ) -> Result<()> {
        group(|group| group.all_reduce(self, source, destination, how))
    }

    /// As [`Communicator::all_reduce`], with one buffer for both.
    ///
    /// # Errors
    /// [Those of any call](super#errors).
    pub fn all_reduce_in_place<'a, T: Element>(
        &'a self,
        buffer: impl Into<DeviceViewMut<'a, T>>,
        how: Reduction,
    ) -> Result<()> {
        group(|group| group.all_reduce_in_place(self, buffer, how))
    }

    /// Combines all ranks' sources into the destination of `root`. The other ranks may pass `None`;
    /// a destination that they do pass is not written.
    ///
    /// # Errors
    /// [Those of any call](super#errors).
    #[doc(alias = "ncclReduce")]
    pub fn reduce<'a, T: Element>(
        &'a self,
        source: impl Into<DeviceView<'a, T>>,
        destination: Option<DeviceViewMut<'a, T>>,
        how: Reduction,
        root: usize,
    ) -> Result<()> {
        group(|group| group.reduce(self, source, destination, how, root))
    }

    /// Combines all ranks' sources, and gives each rank its share of the result, in their order.
    ///
    /// # Errors
    /// [Those of any call](super#errors).
    #[doc(alias = "ncclReduceScatter")]
    pub fn reduce_scatter<'a, T: Element>(
        &'a self,
        source: impl Into<DeviceView<'a, T>>,
        destination: impl Into<DeviceViewMut<'a, T>>,
        how: Reduction,
    ) -> Result<()> {
        group(|group| group.reduce_scatter(self, source, destination, how))
    }

    /// Copies the buffer of `root` into that of every other rank.
    ///
    /// # Errors
    /// [Those of any call](super#errors).
    #[doc(alias = "ncclBroadcast", alias = "ncclBcast")]
    pub fn broadcast<'a, T: Pod>(
        &'a self,
        buffer: impl Into<DeviceViewMut<'a, T>>,
        root: usize,
    ) -> Result<()> {
        group(|group| group.broadcast(self, buffer, root))
    }

    /// Fills each rank's destination with all ranks' sources, in their order.
    ///
    /// # Errors
    /// [Those of any call](super#errors).
    #[doc(alias = "ncclAllGather")]
    pub fn all_gather<'a, T: Pod>(
        &'a self,
        source: impl Into<DeviceView<'a, T>>,
        destination: impl Into<DeviceViewMut<'a, T>>,
    ) -> Result<()> {
        group(|group| group.all_gather(self, source, destination))
    }

    /// Sends to the next [`Communicator::receive`] that `peer` makes from this rank.
    ///
    /// # Errors
    /// [Those of any call](super#errors).
    #[doc(alias = "ncclSend")]
    pub fn send<'a, T: Pod>(
        &'a self,
        source: impl Into<DeviceView<'a, T>>,
        peer: usize,
    ) -> Result<()> {
        group(|group| group.send(self, source, peer))
    }

    /// Receives the next [`Communicator::send`] that `peer` makes to this rank.
    ///
    /// # Errors
    /// [Those of any call](super#errors).
    #[doc(alias = "ncclRecv", alias = "recv")]
    pub fn receive<'a, T: Pod>(
        &'a self,
        destination: impl Into<DeviceViewMut<'a, T>>,
        peer: usize,
    ) -> Result<()> {
        group(|group| group.receive(self, destination, peer))
    }
}
