//! The MessagePack metadata.
//!
//! HIP reads every value as text and ignores errors, so we check the type of each value here.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use rmpv::ValueRef as Value;

use super::kernel::{Argument, ArgumentKind, Hidden, Kernel};
use super::layout::place;
use super::refusal::{malformed, require};
use crate::{Result, Target, printf};

const MAX_BYTES: usize = 32 << 20;
/// rmpv counts two for each level of nesting. Real metadata has five levels.
const MAX_DEPTH: usize = 20;
const MAX_KERNARG_BYTES: u32 = 64 << 10;
/// HIP reads numbers with `atoi`.
const ANY: RangeInclusive<u32> = 0..=i32::MAX as u32;

pub(super) struct Metadata<'a> {
    /// The runtime never reads this, and assembly kernels leave it out.
    pub target: Option<Target>,
    pub kernels: Vec<Kernel>,
    /// The entries of the printf table, as slices of the image.
    pub printf: Vec<&'a [u8]>,
}

impl<'a> Metadata<'a> {
    pub fn parse(notes: &[&'a [u8]]) -> Result<Self> {
        require!(
            notes.iter().map(|note| note.len()).sum::<usize>() <= MAX_BYTES,
            "its metadata is past the limit of 32 MiB"
        );
        require!(!notes.is_empty(), "it has no metadata");
        let (mut target, mut kernels, mut printf) = (None, Vec::new(), Vec::new());
        for &note in notes {
            let mut rest = note;
            let root = rmpv::decode::value_ref::read_value_ref_with_max_depth(&mut rest, MAX_DEPTH)
                .map_err(|error| malformed(format_args!("its metadata is corrupt: {error}")))?;
            require!(
                is_plain(&root) && rest.iter().all(|&byte| byte == 0),
                "its metadata is corrupt"
            );
            let root = Map::new(&root)?;
            let version = root.numbers("amdhsa.version", 0..=2)?;
            require!(
                matches!(version, Some([1, _])) && root.get("Kernels").is_none(),
                "its metadata has an unknown version"
            );
            target = target.or_else(|| root.text("amdhsa.target").ok()?.parse().ok());
            root.need("amdhsa.kernels")?;
            for value in root.list("amdhsa.kernels")? {
                kernels.push(kernel(Map::new(value)?)?);
            }
            for value in root.list("amdhsa.printf")? {
                let entry = bytes(value).ok_or_else(|| odd("amdhsa.printf"))?;
                // Borrow the same bytes from the note, which outlives the decoded value.
                printf.push(&note[place(note, entry)]);
            }
        }
        let mut names = HashSet::new();
        require!(
            kernels.iter().all(|kernel| names.insert(kernel.name())),
            "two kernels have one name"
        );
        Ok(Self {
            target,
            kernels,
            printf,
        })
    }
}

fn odd(key: &str) -> crate::Error {
    malformed(format_args!("its metadata has no usable {key}"))
}

fn bytes<'v>(value: &'v Value<'_>) -> Option<&'v [u8]> {
    match value {
        Value::String(text) => Some(text.as_bytes()),
        _ => None,
    }
}

/// Whether a value has only what every LLVM's reader handles: no raw bytes or extensions, and
/// distinct keys that are texts or integers.
fn is_plain(value: &Value<'_>) -> bool {
    match value {
        Value::Nil | Value::Boolean(_) | Value::Integer(_) | Value::F32(_) | Value::F64(_) => true,
        Value::String(text) => !text.as_bytes().contains(&0),
        Value::Array(items) => items.iter().all(is_plain),
        Value::Map(pairs) => {
            let (mut texts, mut numbers) = (HashSet::new(), HashSet::new());
            pairs.iter().all(|(key, value)| {
                let distinct = match key {
                    Value::String(text) => texts.insert(text.as_bytes()),
                    Value::Integer(number) => numbers.insert((number.as_u64(), number.as_i64())),
                    _ => false,
                };
                distinct && is_plain(key) && is_plain(value)
            })
        }
        Value::Binary(_) | Value::Ext(..) => false,
    }
}

#[derive(Clone, Copy)]
struct Map<'v, 'a>(&'v [(Value<'a>, Value<'a>)]);

impl<'v, 'a> Map<'v, 'a> {
    fn new(value: &'v Value<'a>) -> Result<Self> {
        match value {
            Value::Map(pairs) => Ok(Self(pairs)),
            _ => Err(odd("map")),
        }
    }

    fn get(self, key: &str) -> Option<&'v Value<'a>> {
        let pair = self
            .0
            .iter()
            .find(|(k, _)| bytes(k) == Some(key.as_bytes()));
        pair.map(|(_, value)| value)
    }

    fn need(self, key: &str) -> Result<&'v Value<'a>> {
        self.get(key).ok_or_else(|| odd(key))
    }

    fn text(self, key: &str) -> Result<&'v str> {
        let text = bytes(self.need(key)?).and_then(|text| str::from_utf8(text).ok());
        text.ok_or_else(|| odd(key))
    }

    fn optional_text(self, key: &str) -> Result<Option<&'v str>> {
        self.get(key).map(|_| self.text(key)).transpose()
    }

    fn number(self, key: &str, range: RangeInclusive<u32>) -> Result<u32> {
        number(self.need(key)?, key, &range)
    }

    /// Compilers write flags as booleans or as numbers.
    fn flag(self, key: &str) -> Result<bool> {
        match self.get(key) {
            None => Ok(false),
            Some(Value::Boolean(flag)) => Ok(*flag),
            Some(value) => Ok(number(value, key, &(0..=1))? == 1),
        }
    }

    fn list(self, key: &str) -> Result<&'v [Value<'a>]> {
        match self.get(key) {
            None => Ok(&[]),
            Some(Value::Array(items)) => Ok(items),
            Some(_) => Err(odd(key)),
        }
    }

    fn numbers<const N: usize>(
        self,
        key: &str,
        range: RangeInclusive<u32>,
    ) -> Result<Option<[u32; N]>> {
        if self.get(key).is_none() {
            return Ok(None);
        }
        let numbers = self.list(key)?.iter().map(|item| number(item, key, &range));
        let numbers: Vec<u32> = numbers.collect::<Result<_>>()?;
        numbers.try_into().map(Some).map_err(|_| odd(key))
    }
}

fn number(value: &Value<'_>, key: &str, range: &RangeInclusive<u32>) -> Result<u32> {
    let number = value.as_u64().and_then(|number| u32::try_from(number).ok());
    number.filter(|n| range.contains(n)).ok_or_else(|| {
        malformed(format_args!(
            "{key} in its metadata is not a number from {} to {}",
            range.start(),
            range.end()
        ))
    })
}

/// A hidden argument's kind, and the size that the runtime writes if it writes one.
fn hidden_kind(name: &str) -> (Hidden, Option<usize>) {
    let mut axes = (0..).zip(["_x", "_y", "_z"]);
    let on_axis = axes.find_map(|(axis, suffix)| Some((name.strip_suffix(suffix)?, axis)));
    let (stem, axis) = on_axis.unwrap_or((name, 0));
    let (kind, size) = match stem {
        "block_count" => (Hidden::BlockCount(axis), 4),
        "group_size" => (Hidden::BlockSize(axis), 2),
        "remainder" => (Hidden::Zero, 2),
        "grid_dims" => (Hidden::Dimensions, 2),
        "dynamic_lds_size" => (Hidden::DynamicSharedBytes, 4),
        "private_base" => (Hidden::PrivateBase, 4),
        "shared_base" => (Hidden::SharedBase, 4),
        "queue_ptr" => (Hidden::Queue, 8),
        "global_offset" | "default_queue" | "completion_action" => (Hidden::Zero, 8),
        "printf_buffer" => (Hidden::PrintfBuffer, 8),
        "hostcall_buffer" => (Hidden::HostcallBuffer, 8),
        "heap_v1" => (Hidden::Heap, 8),
        "multigrid_sync_arg" => (Hidden::GridSync, 8),
        "none" => return (Hidden::Zero, None),
        _ => return (Hidden::Unknown, None),
    };
    (kind, Some(size))
}

/// The explicit arguments, and the hidden ones with their offsets.
type Arguments = (Vec<Argument>, Vec<(Hidden, usize)>);

fn arguments(kernel: Map<'_, '_>, kernarg_size: usize) -> Result<Arguments> {
    let name = kernel.text(".name")?;
    let (mut explicit, mut hidden) = (Vec::new(), Vec::new());
    let mut end = 0;
    for (index, value) in kernel.list(".args")?.iter().enumerate() {
        let map = Map::new(value)?;
        let offset = map.number(".offset", 0..=MAX_KERNARG_BYTES)? as usize;
        let size = map.number(".size", 1..=MAX_KERNARG_BYTES)? as usize;
        require!(
            offset >= end && offset + size <= kernarg_size,
            "argument {index} of kernel {name} is out of place"
        );
        end = offset + size;

        let value_kind = map.text(".value_kind")?;
        let (kind, proper_size) = match value_kind {
            "by_value" => (Some(ArgumentKind::Value), None),
            "global_buffer" => (Some(ArgumentKind::Pointer), Some(8)),
            "dynamic_shared_pointer" => (Some(ArgumentKind::Other), Some(4)),
            "image" | "sampler" | "pipe" | "queue" => (Some(ArgumentKind::Other), Some(8)),
            _ => {
                let name = value_kind.strip_prefix("hidden_");
                let (kind, size) = hidden_kind(name.ok_or_else(|| odd(".value_kind"))?);
                hidden.push((kind, offset));
                (None, size)
            }
        };
        require!(
            proper_size.is_none_or(|proper| proper == size),
            "argument {index} of kernel {name} has the wrong size for its kind"
        );
        let Some(kind) = kind else { continue };
        require!(
            explicit.len() == index,
            "argument {index} of kernel {name} follows a hidden one"
        );
        explicit.push(Argument {
            name: map.optional_text(".name")?.map(str::to_owned),
            offset,
            size,
            kind,
            ty: None,
            read_only: map.flag(".is_const")?
                || map.optional_text(".actual_access")? == Some("read_only"),
        });
    }
    Ok((explicit, hidden))
}

fn kernel(map: Map<'_, '_>) -> Result<Kernel> {
    let kernarg_size = map.number(".kernarg_segment_size", 0..=MAX_KERNARG_BYTES)? as usize;
    let alignment = map.number(".kernarg_segment_align", 1..=MAX_KERNARG_BYTES)?;
    require!(alignment.is_power_of_two(), "arguments are misaligned");
    map.numbers::<3>(".workgroup_size_hint", ANY)?;
    let (arguments, hidden) = arguments(map, kernarg_size)?;
    let has = |wanted| hidden.iter().any(|&(kind, _)| kind == wanted);
    let printf_kind = match has(Hidden::HostcallBuffer) {
        true => Some(printf::Kind::Hostcall),
        false => has(Hidden::PrintfBuffer).then_some(printf::Kind::Buffered),
    };
    Ok(Kernel {
        name: map.text(".name")?.to_owned(),
        arguments,
        kernarg_size,
        vgprs: map.number(".vgpr_count", 0..=4096)?,
        sgprs: map.number(".sgpr_count", 0..=512)?,
        agprs: match map.get(".agpr_count") {
            Some(_) => map.number(".agpr_count", 0..=4096)?,
            None => 0,
        },
        static_shared_bytes: map.number(".group_segment_fixed_size", ANY)? as usize,
        private_bytes: map.number(".private_segment_fixed_size", ANY)? as usize,
        max_block_size: map.number(".max_flat_workgroup_size", 1..=1024)?,
        required_block_size: map.numbers(".reqd_workgroup_size", 1..=1024)?,
        // Values between 32 and 64 are refused later, by the comparison with the descriptor.
        wave_size: map.number(".wavefront_size", 32..=64)?,
        wgp_mode: map.flag(".workgroup_processor_mode")?,
        printf_kind,
        rsrc1: 0,
        descriptor: map.text(".symbol")?.to_owned(),
        acts_on_load: map.optional_text(".kind")?.is_some_and(|k| k != "normal")
            || map.get(".device_enqueue_symbol").is_some(),
        hidden,
        kernarg_alignment: alignment as usize,
    })
}
