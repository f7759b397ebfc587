//! Runs a kernel: its workgroups one after another, or all at once if it is cooperative, and their
//! waves in turns.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::code_object::Kernel;
use super::launch::{Dispatch, Launch};
use super::report::Reporter;
use super::wave::{State, Unit, Wave, lanes};
use crate::control;
use crate::gpu::Stop;
use crate::gpu::decode::cache::Cache;
use crate::gpu::instructions::grid_barrier::GridBarriers;
use crate::gpu::instructions::memory::address::Memories;
use crate::pages::{Fault, Tlb};
use crate::sanitizer::allocations::Packet;
use crate::sanitizer::checker::{Checker, Group};
use crate::sanitizer::finding::{Finding, Site};
use crate::sanitizer::order::WaveId;
use crate::topology::Gpu;

/// Instructions in a wave's turn. It ends, so that a wave may spin on another.
const TURN: u32 = 4096;

#[derive(Default)]
struct Workgroup {
    /// Its place in the order of launch.
    number: u32,
    /// Those left from a larger workgroup have ended.
    waves: Vec<Wave>,
    lds: Vec<u8>,
    checks: Group,
}

impl Workgroup {
    /// Gives the number of waves.
    fn start(&mut self, launch: &Launch, id: [u32; 3], size: [u32; 3]) -> usize {
        self.lds.resize(launch.lds_bytes(), 0);
        let count = (size.iter().product::<u32>() as usize).div_ceil(launch.wave_width());
        self.waves
            .resize_with(count.max(self.waves.len()), Wave::new);
        for (index, wave) in self.waves[..count].iter_mut().enumerate() {
            launch.start(wave, index, id, size);
        }
        count
    }

    fn has(&self, state: State) -> bool {
        self.waves.iter().any(|wave| wave.state == state)
    }

    /// Whether every wave has come to a barrier or has ended.
    fn all_have_come(&self) -> bool {
        let has_come = |wave: &Wave| matches!(wave.state, State::AtBarrier | State::Ended);
        self.waves.iter().all(has_come)
    }

    /// Makes this the running workgroup, or undoes that.
    fn swap(&mut self, memories: &mut Memories) {
        std::mem::swap(&mut memories.lds, &mut self.lds);
        std::mem::swap(&mut memories.checker.group, &mut self.checks);
    }

    /// Lets the waves run whose wait is over.
    fn wake(&mut self, grid_barriers: &GridBarriers) {
        let all_have_come = self.all_have_come();
        for wave in &mut self.waves {
            let wakes = match wave.state {
                State::Running | State::Sleeping => true,
                State::AtBarrier => all_have_come,
                State::AtGridBarrier(ticket) => grid_barriers.lets_pass(ticket),
                State::Ended => false,
            };
            if wakes {
                wave.state = State::Running;
            }
        }
    }
}

/// What executes one queue's kernels.
pub struct Processor {
    unit: Unit,
    instructions: Cache,
    /// Kept between dispatches, for the room that its waves take.
    workgroups: Vec<Workgroup>,
}

impl Processor {
    pub fn new(gpu: &'static Gpu) -> Self {
        let unit = Unit {
            memories: Memories {
                global: Tlb::new(gpu),
                lds: Vec::new(),
                checker: Checker::new(),
            },
            kernel: Kernel::default(),
            grid_barriers: GridBarriers::new(),
            addresses: [[0; 64]; 4],
            results: [[[0; 64]; 2]; 2],
        };
        Self {
            unit,
            instructions: Cache::new(),
            workgroups: Vec::new(),
        }
    }

    /// Runs a kernel to its end, or until `cancelled`.
    pub fn run(&mut self, dispatch: &Dispatch, cancelled: &AtomicBool) -> Result<(), Fault> {
        let launch = Launch::read(&mut self.unit.memories.global, dispatch)?;
        self.unit.kernel = Kernel::new(launch.descriptor_address());
        let (queue, index) = (dispatch.queue, dispatch.index);
        let checker = &mut self.unit.memories.checker;
        checker.start_dispatch(launch.entry, Packet { queue, index });
        let at_once = match dispatch.cooperative {
            true => launch.workgroups().count(),
            false => 1,
        };
        let mut resident = std::mem::take(&mut self.workgroups);
        resident.resize_with(at_once, Workgroup::default);
        let (mut waiting, mut launched) = (launch.workgroups().zip(0..).peekable(), 0);
        while waiting.peek().is_some() && !cancelled.load(Relaxed) {
            for (workgroup, ((id, size), number)) in resident.iter_mut().zip(&mut waiting) {
                let waves = workgroup.start(&launch, id, size);
                let checker = &self.unit.memories.checker;
                checker.start_group(&mut workgroup.checks, number, waves, launch.shared_bytes());
                workgroup.number = number;
                launched += waves as u64;
            }
            while self.round(&launch, &mut resident)? && !cancelled.load(Relaxed) {}
        }
        resident.truncate(1);
        self.workgroups = resident;
        self.unit.memories.checker.end_dispatch();
        let memory = &mut self.unit.memories.global;
        memory.flush();
        let counts = self.instructions.take_counts().chain([("waves", launched)]);
        control::record_dispatch(memory.gpu.id, counts);
        Ok(())
    }

    /// Gives each wave a turn. False once all have ended.
    fn round(&mut self, launch: &Launch, workgroups: &mut [Workgroup]) -> Result<bool, Fault> {
        for workgroup in &mut *workgroups {
            workgroup.swap(&mut self.unit.memories);
            for index in 0..workgroup.waves.len() {
                if workgroup.waves[index].state != State::Running {
                    continue;
                }
                self.unit.memories.checker.start_turn(index);
                let outcome = self.turn(&mut workgroup.waves[index]);
                // A fault may be the result of a finding, so that comes first.
                if outcome.is_err() {
                    self.unit.memories.checker.release_unwritten();
                }
                self.review(launch)?;
                outcome.map_err(|stop| self.report(launch, workgroup, index, stop))?;
            }
            if workgroup.all_have_come() {
                self.unit.memories.checker.open_barrier();
                self.review(launch)?;
            }
            workgroup.swap(&mut self.unit.memories);
        }
        let any = |workgroups: &[Workgroup], state| workgroups.iter().any(|one| one.has(state));
        if any(workgroups, State::Sleeping) && !any(workgroups, State::Running) {
            std::thread::sleep(std::time::Duration::from_micros(1));
        }
        for workgroup in &mut *workgroups {
            workgroup.wake(&self.unit.grid_barriers);
        }
        if any(workgroups, State::Running) {
            return Ok(true);
        }
        for workgroup in &*workgroups {
            let is_stuck = |wave: &Wave| matches!(wave.state, State::AtGridBarrier(_));
            if let Some(index) = workgroup.waves.iter().position(is_stuck) {
                let reason = "a grid barrier waits for a workgroup that will never come to it";
                return Err(self.report(launch, workgroup, index, Fault::from(reason).into()));
            }
        }
        Ok(false)
    }

    /// If it fails, the wave is left at the instruction that did.
    fn turn(&mut self, wave: &mut Wave) -> Result<(), Stop> {
        for _ in 0..TURN {
            if wave.state != State::Running {
                break;
            }
            let pc = wave.pc;
            let instruction = self
                .instructions
                .fetch(&mut self.unit.memories.global, pc)?;
            self.unit.memories.checker.instruction = (pc, instruction.role);
            wave.pc += instruction.size;
            (instruction.action)(wave, &mut self.unit).inspect_err(|_| wave.pc = pc)?;
        }
        Ok(())
    }

    /// Fails if the sanitizer has found a bug in the user's code.
    #[inline]
    fn review(&mut self, launch: &Launch) -> Result<(), Fault> {
        let finding = self.unit.memories.checker.take_finding();
        finding.map_or(Ok(()), |finding| self.judge(launch, &finding))
    }

    #[cold]
    fn judge(&mut self, launch: &Launch, finding: &Finding) -> Result<(), Fault> {
        if self.reporter(launch).is_polling(finding) {
            // The flag orders other accesses too, so they would all look like races.
            self.unit.memories.checker.finds_races = false;
        } else if self.reporter(launch).is_amds(finding) {
            self.unit.memories.checker.is_on = false;
        } else {
            return Err(self.reporter(launch).finding(finding));
        }
        Ok(())
    }

    /// Adds to the reason for a stop where it happened.
    #[cold]
    fn report(&mut self, launch: &Launch, group: &Workgroup, index: usize, stop: Stop) -> Fault {
        let wave = &group.waves[index];
        let site = Site {
            wave: WaveId {
                group: group.number,
                wave: index as u32,
            },
            // What stops a whole wave is put down to its first active lane.
            lane: stop.lane.or(lanes(wave.exec()).next()).unwrap_or(0),
            // A wave that waits at a grid barrier is past that instruction, which has 8 bytes.
            pc: wave.pc - if wave.state == State::Running { 0 } else { 8 },
            writes: false,
        };
        self.reporter(launch).fault(&stop.reason, site)
    }

    fn reporter<'a>(&'a mut self, launch: &'a Launch) -> Reporter<'a> {
        Reporter {
            launch,
            kernel: &self.unit.kernel,
            memory: &mut self.unit.memories.global,
            instructions: &mut self.instructions,
        }
    }
}
