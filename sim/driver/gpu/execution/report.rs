//! The reports of faults and of the sanitizer's findings, which say where in a kernel they
//! happened.

use super::code_object::Kernel;
use super::launch::{Launch, work_item};
use crate::gpu::decode::cache::Cache;
use crate::pages::{Fault, Tlb};
use crate::sanitizer::finding::{Finding, Site};
use crate::sanitizer::lines;

/// The namespaces and header directories of AMD's template libraries, whose code is compiled into
/// the program that uses them.
const AMD_TEMPLATES: [&str; 5] = ["rocprim", "hipcub", "rocwmma", "ck", "ck_tile"];

/// The most instructions that a loop which polls a flag is taken to have.
const POLLING_LOOP: usize = 24;

pub struct Reporter<'a> {
    pub launch: &'a Launch,
    pub kernel: &'a Kernel,
    pub memory: &'a mut Tlb,
    pub instructions: &'a mut Cache,
}

impl Reporter<'_> {
    pub fn fault(&mut self, reason: &str, site: Site) -> Fault {
        let kernel = match self.kernel.name(self.memory) {
            Some(name) => format!("kernel `{name}`"),
            None => "a kernel with no name, such as those with which HSA copies,".into(),
        };
        let (processor, place) = (self.memory.gpu.processor(), self.place(site));
        format!("{reason}\n  in {kernel} on {processor}, {place}").into()
    }

    pub fn finding(&mut self, finding: &Finding) -> Fault {
        let mut text = self.fault(&finding.text, finding.site).into_string();
        if let Some(other) = finding.other {
            let (verb, place) = (other.verb(), self.place(other));
            text += &format!("\n  nothing orders it after the {verb} by {place}");
        }
        text.into()
    }

    fn place(&mut self, site: Site) -> String {
        let (wave, lane) = (site.wave.wave as usize, site.lane);
        let group = self.launch.workgroups().nth(site.wave.group as usize);
        let (block, size) = group.unwrap_or(([0; 3], [1; 3]));
        let thread = work_item((wave * self.launch.wave_width() + lane) as u32, size);
        let [block, thread] = [block, thread].map(|[x, y, z]| format!("({x}, {y}, {z})"));
        let mut text = format!("block {block}, thread {thread}, wave {wave}, lane {lane}");
        let lines = lines::at(site.pc);
        if !lines.is_empty() {
            text += &format!("\n    at {}", lines.join(", inlined at "));
        }
        let instruction = self.instructions.fetch(self.memory, site.pc);
        let instruction = instruction.map_or(String::new(), |it| format!("`{}`, ", it.text));
        let distance = site.pc.wrapping_sub(self.launch.entry) as i64;
        let (sign, distance) = (if distance < 0 { "-" } else { "" }, distance.unsigned_abs());
        format!("{text}\n    at {instruction}{sign}{distance:#x} from the kernel's entry")
    }

    /// Whether a finding is inside one of AMD's template libraries.
    pub fn is_amds(&mut self, finding: &Finding) -> bool {
        let name = self.kernel.name(self.memory).unwrap_or_default();
        let line = lines::at(finding.site.pc)
            .into_iter()
            .next()
            .unwrap_or_default();
        AMD_TEMPLATES.iter().any(|library| {
            name.starts_with(&format!("_ZN{}{library}", library.len()))
                || line.contains(&format!("include/{library}/"))
        })
    }

    /// Whether a race is on a flag that a wave polls. Within a workgroup, an atomic or volatile
    /// load is the same instruction as a plain one, so only the loop around it shows what it is.
    pub fn is_polling(&mut self, finding: &Finding) -> bool {
        let mut sites = finding
            .other
            .into_iter()
            .flat_map(|other| [finding.site, other]);
        sites.any(|site| !site.writes && self.only_waits(site.pc))
    }

    /// Whether the code from `pc` on comes to a sleep, or goes round a loop that loads, before it
    /// does any arithmetic or writes to memory.
    fn only_waits(&mut self, mut pc: u64) -> bool {
        const WORK: [&str; 12] = [
            "add", "sub", "mul", "fma", "mad", "min", "max", "store", "write", "atomic", "barrier",
            "endpgm",
        ];
        let mut loads = Vec::new();
        for _ in 0..2 * POLLING_LOOP {
            let Ok(instruction) = self.instructions.fetch(self.memory, pc) else {
                return false;
            };
            let name = instruction.mnemonic.as_str();
            if name == "s_sleep" || loads.contains(&pc) {
                return true;
            }
            if WORK.iter().any(|part| name.contains(part)) {
                return false;
            }
            if name.contains("_load") || name.starts_with("ds_read") {
                loads.push(pc);
            }
            pc += instruction.size;
            // A branch's operand is a signed distance in words. Follow those that go back.
            let operand = instruction
                .text
                .rsplit(' ')
                .next()
                .and_then(|it| it.parse::<i32>().ok());
            if let Some(words) = operand
                .filter(|_| name.contains("branch"))
                .map(|it| it as i16)
                && (words < 0 || name == "s_branch")
            {
                pc = pc.wrapping_add_signed(4 * i64::from(words));
            }
        }
        false
    }
}
