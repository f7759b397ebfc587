//! From the bytes at an address to an instruction that can run.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};

use super::comgr::Disassembler;
use super::encoding::{Code, Reading, has_four_words, read_gfx11};
use super::syntax::Syntax;
use crate::gpu::Action;
use crate::gpu::instructions::memory::load_store;
use crate::gpu::instructions::vector;
use crate::gpu::instructions::{crosslane, flow, grid_barrier, matrix, scalar};
use crate::lock;
use crate::pages::{Fault, Tlb};
use crate::sanitizer::role::Role;

pub struct Instruction {
    pub text: String,
    pub mnemonic: String,
    pub size: u64,
    pub action: Action,
    pub role: Role,
}

/// All instructions met so far, by processor and code. They are never freed.
struct Decoder {
    disassembler: Disassembler,
    known: HashMap<(u32, Code), &'static Instruction>,
}

static DECODER: LazyLock<Mutex<Decoder>> = LazyLock::new(|| {
    Mutex::new(Decoder {
        disassembler: Disassembler::load(),
        known: HashMap::new(),
    })
});

fn decode(memory: &Tlb, code: Code) -> Result<&'static Instruction, Fault> {
    let mut decoder = lock(&DECODER);
    let key = (memory.gpu.version, code);
    if let Some(instruction) = decoder.known.get(&key) {
        return Ok(instruction);
    }
    let processor = memory.gpu.processor();
    let mut disassemble = |code: Code| {
        let bytes = code.map(u32::to_le_bytes);
        let (text, size) = (decoder.disassembler).disassemble(&processor, bytes.as_flattened())?;
        let high = [false; 4];
        Some(Reading { text, size, high })
    };
    let reading = match memory.gpu.version / 10_000 {
        11 | 12 => read_gfx11(code, disassemble),
        _ => disassemble(code),
    };
    let Reading { text, size, high } = reading.ok_or_else(|| {
        format!(
            "instruction {:#010x} is illegal, or newer than this ROCm's disassembler",
            code[0]
        )
    })?;
    let version = memory.gpu.version;
    let action =
        action(&text, version, high).ok_or_else(|| format!("unknown instruction `{text}`"))?;
    let mnemonic = Syntax::parse(&text, version).mnemonic.to_owned();
    let instruction = Box::leak(Box::new(Instruction {
        role: Role::of(&text),
        text,
        mnemonic,
        size,
        action,
    }));
    decoder.known.insert(key, instruction);
    Ok(instruction)
}

fn action(text: &str, version: u32, high: [bool; 4]) -> Option<Action> {
    if let Some((first, second)) = text.replace("v_dual_", "v_").split_once(" :: ") {
        return vector::dual(
            &Syntax::parse(first, version),
            &Syntax::parse(second, version),
        );
    }
    let mut syntax = Syntax::parse(text, version);
    syntax.choose_high_halves(high);
    let families = [
        flow::decode,
        scalar::decode,
        grid_barrier::decode,
        matrix::decode,
        load_store::decode,
        crosslane::decode,
        vector::convert::decode,
        vector::decode,
    ];
    families.iter().find_map(|family| family(&syntax))
}

struct Line {
    address: u64,
    code: Code,
    instruction: &'static Instruction,
    /// Executions since the counts were last taken.
    count: u64,
}

/// One queue's instructions by address. The first fetch in each dispatch compares the bytes, since
/// a new module may lie where an old one was.
pub struct Cache {
    lines: Vec<Option<Line>>,
    /// The lines whose count is not zero.
    counted: Vec<usize>,
    evicted: HashMap<&'static str, u64>,
}

impl Cache {
    const LINES: usize = 1 << 14;

    pub fn new() -> Self {
        Self {
            lines: Vec::new(),
            counted: Vec::new(),
            evicted: HashMap::new(),
        }
    }

    /// The instruction at `address`, counted as executed.
    #[inline]
    pub fn fetch(&mut self, memory: &mut Tlb, address: u64) -> Result<&'static Instruction, Fault> {
        let index = address as usize / 4 % Self::LINES;
        match self.lines.get_mut(index) {
            Some(Some(line)) if line.address == address && line.count != 0 => {
                line.count += 1;
                Ok(line.instruction)
            }
            _ => self.fill(memory, index, address),
        }
    }

    #[cold]
    fn fill(
        &mut self,
        memory: &mut Tlb,
        index: usize,
        address: u64,
    ) -> Result<&'static Instruction, Fault> {
        let [first, second, third] = memory
            .read(address)
            .or_else(|_| last_words(memory, address))?;
        let fourth = match has_four_words(first, memory.gpu.version) {
            true => memory.read(address + 12)?,
            false => 0,
        };
        let code = [first, second, third, fourth];
        let instruction = match self.lines.get(index) {
            Some(Some(line)) if line.code == code => line.instruction,
            _ => decode(memory, code)?,
        };
        self.lines.resize_with(Self::LINES, || None);
        match self.lines[index].replace(Line {
            address,
            code,
            instruction,
            count: 1,
        }) {
            Some(old) if old.count != 0 => {
                *self.evicted.entry(&old.instruction.mnemonic).or_default() += old.count;
            }
            _ => self.counted.push(index),
        }
        Ok(instruction)
    }

    /// Executions since the last call. A mnemonic may come more than once.
    pub fn take_counts(&mut self) -> impl Iterator<Item = (&'static str, u64)> {
        let lines = self.counted.drain(..).filter_map(|index| {
            let line = self.lines[index].as_mut()?;
            Some((
                line.instruction.mnemonic.as_str(),
                std::mem::take(&mut line.count),
            ))
        });
        lines.chain(self.evicted.drain())
    }
}

/// Code at the very end of its mapping.
#[cold]
fn last_words(memory: &mut Tlb, address: u64) -> Result<[u32; 3], Fault> {
    Ok([
        memory.read(address)?,
        memory.read(address + 4).unwrap_or(0),
        0,
    ])
}
