//! The processors whose code the interpreter runs.

use rocm_safe::hip::{Device, Module, Program, Stream};

/// A GPU of a simulated machine, and the width of the waves that its code is compiled for.
#[derive(Clone, Copy)]
pub struct Board {
    pub processor: &'static str,
    node: &'static str,
    pub ordinal: usize,
    pub width: usize,
    /// The installations whose HIP is older than the processor.
    too_old: &'static [&'static str],
}

pub const GFX90A: Board = Board::mixed("gfx90a", 0, 64);
pub const GFX942: Board = Board::mixed("gfx942", 1, 64);
pub const GFX950: Board = Board::alone("gfx950", 64, &["trixie", "conda-6.3", "forky"]);
pub const GFX1100: Board = Board::mixed("gfx1100", 3, 32);
pub const GFX1100_WAVE64: Board = Board::mixed("gfx1100", 3, 64);
pub const GFX1151: Board = Board::alone("gfx1151", 32, &["trixie"]);
pub const GFX1201: Board = Board::alone("gfx1201", 32, &["trixie"]);
pub const GFX1201_WAVE64: Board = Board::alone("gfx1201", 64, &["trixie"]);

/// HIP 5.7 links a Radeon's code with a library for waves of 32, whatever width is asked for. These
/// keep a kernel from calling it.
const INDICES: &str = "
#define AXES(name) uint3{__builtin_amdgcn_##name##_x(), __builtin_amdgcn_##name##_y(), 0}
#define threadIdx AXES(workitem_id)
#define blockIdx AXES(workgroup_id)
#define blockDim AXES(workgroup_size)
";

impl Board {
    const fn mixed(processor: &'static str, ordinal: usize, width: usize) -> Self {
        Self {
            node: "mixed",
            ordinal,
            ..Self::alone(processor, width, &[])
        }
    }

    const fn alone(
        processor: &'static str,
        width: usize,
        too_old: &'static [&'static str],
    ) -> Self {
        Self {
            processor,
            node: processor,
            ordinal: 0,
            width,
            too_old,
        }
    }

    /// Runs `test` on this board's machine.
    pub fn run(self, test: fn(Self)) {
        let tree = harness::tree().name();
        match self.too_old.contains(&tree) {
            true => eprintln!(
                "not run: the HIP of {tree} does not know {}",
                self.processor
            ),
            false => harness::on(self.node).run(|| test(self)),
        }
    }

    pub fn is_radeon(self) -> bool {
        self.processor.starts_with("gfx1")
    }

    pub fn device(self) -> Device {
        let device = Device::new(self.ordinal).unwrap();
        let target = device.target().unwrap().to_string();
        assert!(target.starts_with(self.processor), "{target}");
        device
    }

    /// Compiles `source`, in which `WIDTH` is that of a wave, and gives its module and a new stream.
    pub fn load(self, source: &str) -> (Module, Stream) {
        let device = self.device();
        let program = match self.is_radeon() && self.width == 64 {
            true => Program::new(INDICES.to_owned() + source).option("-mwavefrontsize64"),
            false => Program::new(source),
        };
        let program = program.define("WIDTH", self.width);
        let compiled = program.compile(device.target().unwrap());
        let compiled = compiled.unwrap_or_else(|error| panic!("{error}"));
        (
            device.load_module(&compiled).unwrap(),
            device.create_stream().unwrap(),
        )
    }

    /// Whether a finished kernel has executed a mnemonic that starts so.
    pub fn has_run(self, mnemonic: &str) -> bool {
        let node = self.ordinal + 1;
        let file = format!("/sys/class/kfd/kfd/topology/nodes/{node}/gpu_id");
        let gpu_id = std::fs::read_to_string(file).unwrap();
        let executed = harness::sim::executed(gpu_id.trim().parse().unwrap());
        executed.keys().any(|name| name.starts_with(mnemonic))
    }
}

/// Makes a test of a function of a [`Board`], for each of these boards.
macro_rules! on_boards {
    ($function:ident: $($(#[$attribute:meta])? $board:ident),*) => {
        #[allow(non_snake_case, reason = "each test is named for its board's constant")]
        mod $function {$(
            #[test]
            $(#[$attribute])?
            fn $board() {
                crate::boards::$board.run(super::$function);
            }
        )*}
    };
}
pub(crate) use on_boards;

/// The same, for one processor of each instruction set, and any further boards. Two run by default.
macro_rules! on_each_board {
    ($function:ident $(, $board:ident)*) => {
        crate::boards::on_boards!(
            $function: GFX90A,
            GFX1100,
            #[ignore = "slow"] GFX942,
            #[ignore = "slow"] GFX950,
            #[ignore = "slow"] GFX1201
            $(, #[ignore = "slow"] $board)*
        );
    };
}
pub(crate) use on_each_board;
