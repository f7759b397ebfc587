//! Groups of calls that are enqueued together, and the checks of each call's arguments.

use bytemuck::Pod;

use super::communicator::Communicator;
use super::element::{Element, Format, Reduction, format_of};
use super::enqueue::{Call, enqueue};
use super::request::{Kind, Request};
use crate::hip::{DeviceView, DeviceViewMut};
use crate::{Error, Result};

/// Collects the calls that `collect` adds, and enqueues them together once it has returned.
///
/// Calls that wait for each other must share a group, if one thread makes them: those of several
/// ranks, or a send and a receive that cross. Ranks must group their collectives alike, as RCCL
/// reorders and merges those of a group.
///
/// If `collect` fails or panics, nothing is enqueued. Work that it gives to a stream itself comes
/// before the group's.
///
/// # Errors
/// That of `collect`, or [those of any call](super#errors). [`Error::InvalidState`] in a capture,
/// if the calls are on more than one stream. If a group spans several communicators and a call
/// does not match in one of them, the others may be aborted.
#[doc(alias("ncclGroupStart", "ncclGroupEnd", "group_start"))]
pub fn group<'a, R>(collect: impl FnOnce(&mut Group<'a>) -> Result<R>) -> Result<R> {
    let mut group = Group { calls: Vec::new() };
    let value = collect(&mut group)?;
    enqueue(&mut group.calls).map(|()| value)
}

/// The calls of a [`group`], which borrow their buffers until it ends.
///
/// Its methods are those of [`Communicator`], with the communicator as the first argument.
///
/// ```no_run
/// # use std::time::Duration;
/// # use rocm_safe::hip::Device;
/// use rocm_safe::rccl::{self, Communicator, Reduction::Sum};
///
/// # let stream = Device::new(0)?.create_stream()?;
/// # let ranks = Communicator::for_streams(&[stream.clone()], Duration::from_secs(300))?;
/// let (only, x) = (&ranks[0], stream.upload(&[1i32, 2])?);
/// let [mut a, mut b, mut c, mut d, mut e, mut f, mut g] =
///     [(); 7].map(|()| stream.upload(&[7i32, 7]).unwrap());
/// rccl::group(|group| {
///     group.all_reduce(only, &x, &mut a, Sum)?;
///     group.all_reduce_in_place(only, &mut b, Sum)?;
///     group.reduce(only, &x, Some(c.view_mut()), Sum, 0)?;
///     group.reduce_scatter(only, &x, &mut d, Sum)?;
///     group.broadcast(only, &mut e, 0)?;
///     group.all_gather(only, &x, &mut f)?;
///     group.send(only, &x, 0)?;
///     group.receive(only, &mut g, 0)
/// })?;
/// only.synchronize()?;
/// for result in [a, c, d, f, g] {
///     assert_eq!(stream.download(&result)?, [1, 2]);
/// }
/// # Ok::<(), rocm_safe::Error>(())
/// ```
#[derive(Debug)]
pub struct Group<'a> {
    calls: Vec<Call<'a>>,
}

impl<'a> Group<'a> {
    /// Adds a [`Communicator::all_reduce`].
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when the lengths differ.
    pub fn all_reduce<T: Element>(
        &mut self,
        rank: &'a Communicator,
        source: impl Into<DeviceView<'a, T>>,
        destination: impl Into<DeviceViewMut<'a, T>>,
        how: Reduction,
    ) -> Result<()> {
        let (from, to) = (source.into().cast()?, destination.into().cast()?);
        let buffers = (Some(from), Some(to));
        self.add(rank, Kind::AllReduce(how), format_of::<T>(), buffers)
    }

    /// Adds a [`Communicator::all_reduce_in_place`].
    ///
    /// # Errors
    /// None until the group ends.
    pub fn all_reduce_in_place<T: Element>(
        &mut self,
        rank: &'a Communicator,
        buffer: impl Into<DeviceViewMut<'a, T>>,
        how: Reduction,
    ) -> Result<()> {
        let buffers = (None, Some(buffer.into().cast()?));
        self.add(rank, Kind::AllReduce(how), format_of::<T>(), buffers)
    }

    /// Adds a [`Communicator::reduce`].
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when `root` is no rank, or its destination is absent or of
    /// another length.
    pub fn reduce<T: Element>(
        &mut self,
        rank: &'a Communicator,
        source: impl Into<DeviceView<'a, T>>,
        destination: Option<DeviceViewMut<'a, T>>,
        how: Reduction,
        root: usize,
    ) -> Result<()> {
        let destination = destination.filter(|_| rank.rank() == root);
        let destination = destination.map(DeviceViewMut::cast).transpose()?;
        let buffers = (Some(source.into().cast()?), destination);
        self.add(rank, Kind::Reduce(how, root), format_of::<T>(), buffers)
    }

    /// Adds a [`Communicator::reduce_scatter`].
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] unless the source has the destination's length for each rank.
    pub fn reduce_scatter<T: Element>(
        &mut self,
        rank: &'a Communicator,
        source: impl Into<DeviceView<'a, T>>,
        destination: impl Into<DeviceViewMut<'a, T>>,
        how: Reduction,
    ) -> Result<()> {
        let (from, to) = (source.into().cast()?, destination.into().cast()?);
        let buffers = (Some(from), Some(to));
        self.add(rank, Kind::ReduceScatter(how), format_of::<T>(), buffers)
    }

    /// Adds a [`Communicator::broadcast`].
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when `root` is no rank.
    pub fn broadcast<T: Pod>(
        &mut self,
        rank: &'a Communicator,
        buffer: impl Into<DeviceViewMut<'a, T>>,
        root: usize,
    ) -> Result<()> {
        let buffers = (None, Some(buffer.into().cast()?));
        self.add(rank, Kind::Broadcast(root), format_of::<u8>(), buffers)
    }

    /// Adds a [`Communicator::all_gather`].
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] unless the destination has the source's length for each rank.
    pub fn all_gather<T: Pod>(
        &mut self,
        rank: &'a Communicator,
        source: impl Into<DeviceView<'a, T>>,
        destination: impl Into<DeviceViewMut<'a, T>>,
    ) -> Result<()> {
        let (from, to) = (source.into().cast()?, destination.into().cast()?);
        let buffers = (Some(from), Some(to));
        self.add(rank, Kind::AllGather, format_of::<u8>(), buffers)
    }

    /// Adds a [`Communicator::send`].
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when `peer` is no rank.
    pub fn send<T: Pod>(
        &mut self,
        rank: &'a Communicator,
        source: impl Into<DeviceView<'a, T>>,
        peer: usize,
    ) -> Result<()> {
        let buffers = (Some(source.into().cast()?), None);
        self.add(rank, Kind::Send(peer), format_of::<u8>(), buffers)
    }

    /// Adds a [`Communicator::receive`].
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] when `peer` is no rank.
    pub fn receive<T: Pod>(
        &mut self,
        rank: &'a Communicator,
        destination: impl Into<DeviceViewMut<'a, T>>,
        peer: usize,
    ) -> Result<()> {
        let buffers = (None, Some(destination.into().cast()?));
        self.add(rank, Kind::Receive(peer), format_of::<u8>(), buffers)
    }

    fn add(
        &mut self,
        rank: &'a Communicator,
        kind: Kind,
        format: Format,
        (source, destination): (Option<DeviceView<'a, u8>>, Option<DeviceViewMut<'a, u8>>),
    ) -> Result<()> {
        let ranks = rank.rank_count();
        let from = source.map(|view| view.len() / format.size);
        let to = destination.as_ref().map(|view| view.len() / format.size);
        let count = match kind {
            Kind::ReduceScatter(_) => to,
            _ => from.or(to),
        };
        let count = count.unwrap_or(0);
        let request = Request {
            kind,
            format,
            count,
        };
        let refuse = |why| Err(Error::invalid_argument(format!("{request}: {why}")));

        if let Kind::Reduce(_, other)
        | Kind::Broadcast(other)
        | Kind::Send(other)
        | Kind::Receive(other) = kind
            && other >= ranks
        {
            return refuse(format!("the ranks are 0 to {}", ranks - 1));
        }
        if let Kind::AllReduce(how) | Kind::Reduce(how, _) | Kind::ReduceScatter(how) = kind
            && how == Reduction::Average
            && format.size == 1
        {
            let why = "RCCL would wrap their sum at 8 bits before it divides; use i32 or u32";
            return refuse(why.to_owned());
        }
        let all = count as u128 * ranks as u128;
        let (name, has, needs) = match kind {
            Kind::ReduceScatter(_) => ("source", from, all),
            Kind::AllGather => ("destination", to, all),
            Kind::Reduce(_, root) if root == rank.rank() => {
                ("destination", to.or(Some(0)), count as u128)
            }
            _ => ("destination", to, count as u128),
        };
        if let Some(has) = has.filter(|&has| has as u128 != needs) {
            return refuse(format!("the {name} must hold {needs}, but holds {has}"));
        }
        self.calls.push(Call {
            owner: &rank.owner,
            member: rank.member,
            request,
            source,
            destination,
        });
        Ok(())
    }
}
