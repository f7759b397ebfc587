//! Runs a kernel: its workgroups one after another, or all at once if it is cooperative, and their
//! waves in turns.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::code_object::Kernel;
use super::launch::{Dispatch, Launch, work_item};
use super::wave::{State, Unit, Wave, lanes};
use crate::control;
use crate::gpu::Stop;
use crate::gpu::decode::cache::Cache;
use crate::gpu::instructions::grid_barrier::GridBarriers;
use crate::gpu::instructions::memory::address::Memories;
use crate::pages::{Fault, Tlb};
use crate::topology::Gpu;

/// Instructions in a wave's turn. It ends, so that a wave may spin on another.
const TURN: u32 = 4096;

#[derive(Default)]
struct Workgroup {
    id: [u32; 3],
    /// Work-items on each axis.
    size: [u32; 3],
    /// Those left from a larger workgroup have ended.
    waves: Vec<Wave>,
    lds: Vec<u8>,
}

impl Workgroup {
    /// Gives the number of waves.
    fn start(&mut self, launch: &Launch, id: [u32; 3], size: [u32; 3]) -> usize {
        (self.id, self.size) = (id, size);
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

    /// Lets the waves run whose wait is over.
    fn wake(&mut self, grid_barriers: &GridBarriers) {
        let has_come = |wave: &Wave| matches!(wave.state, State::AtBarrier | State::Ended);
        let all_have_come = self.waves.iter().all(has_come);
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
        let at_once = match dispatch.cooperative {
            true => launch.workgroups().count(),
            false => 1,
        };
        let mut resident = std::mem::take(&mut self.workgroups);
        resident.resize_with(at_once, Workgroup::default);
        let (mut waiting, mut launched) = (launch.workgroups().peekable(), 0);
        while waiting.peek().is_some() && !cancelled.load(Relaxed) {
            for (workgroup, (id, size)) in resident.iter_mut().zip(&mut waiting) {
                launched += workgroup.start(&launch, id, size) as u64;
            }
            while self.round(&launch, &mut resident)? && !cancelled.load(Relaxed) {}
        }
        resident.truncate(1);
        self.workgroups = resident;
        let memory = &mut self.unit.memories.global;
        memory.flush();
        let counts = self.instructions.take_counts().chain([("waves", launched)]);
        control::record_dispatch(memory.gpu.id, counts);
        Ok(())
    }

    /// Gives each wave a turn. False once all have ended.
    fn round(&mut self, launch: &Launch, workgroups: &mut [Workgroup]) -> Result<bool, Fault> {
        for workgroup in &mut *workgroups {
            std::mem::swap(&mut self.unit.memories.lds, &mut workgroup.lds);
            for index in 0..workgroup.waves.len() {
                if let Err(stop) = self.turn(&mut workgroup.waves[index]) {
                    return Err(self.report(launch, workgroup, index, stop));
                }
            }
            std::mem::swap(&mut self.unit.memories.lds, &mut workgroup.lds);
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
            wave.pc += instruction.size;
            (instruction.action)(wave, &mut self.unit).inspect_err(|_| wave.pc = pc)?;
        }
        Ok(())
    }

    /// Adds to the reason for a stop where it happened.
    #[cold]
    fn report(&mut self, launch: &Launch, group: &Workgroup, index: usize, stop: Stop) -> Fault {
        let (wave, memory) = (&group.waves[index], &mut self.unit.memories.global);
        let kernel = match self.unit.kernel.name(memory) {
            Some(name) => format!("kernel `{name}`"),
            None => "a kernel with no name, such as those with which HSA copies,".into(),
        };
        // What stops a whole wave is put down to its first active lane.
        let lane = stop.lane.or(lanes(wave.exec()).next()).unwrap_or(0);
        let item = work_item((index * wave.width + lane) as u32, group.size);
        let [id, item] = [group.id, item].map(|[x, y, z]| format!("({x}, {y}, {z})"));
        let instruction = match self.instructions.fetch(memory, wave.pc) {
            Ok(instruction) if wave.state == State::Running => format!("`{}`, ", instruction.text),
            _ => String::new(),
        };
        let distance = wave.pc.wrapping_sub(launch.entry) as i64;
        format!(
            "{}\n  in {kernel} on {}, workgroup {id}, wave {index}, lane {lane}, work-item {item}\n  \
             at {instruction}{}{:#x} from the kernel's entry",
            stop.reason,
            memory.gpu.processor(),
            if distance < 0 { "-" } else { "" },
            distance.unsigned_abs(),
        )
        .into()
    }
}
