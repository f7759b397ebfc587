//! The processors whose code the interpreter runs.

use rocm_safe::hip::{Device, Module, Program, Stream};

/// A GPU of the node `mixed`, and the width of the waves that its code is compiled for.
#[derive(Clone, Copy)]
pub struct Board {
    pub processor: &'static str,
    pub ordinal: usize,
    pub width: usize,
}

pub const GFX90A: Board = Board::new("gfx90a", 0, 64);
pub const GFX942: Board = Board::new("gfx942", 1, 64);
pub const GFX1100: Board = Board::new("gfx1100", 3, 32);
pub const GFX1100_WAVE64: Board = Board::new("gfx1100", 3, 64);

/// HIP 5.7 links a Radeon's code with a library for waves of 32, whatever width is asked for. These
/// keep a kernel from calling it.
const INDICES: &str = "
#define AXES(name) uint3{__builtin_amdgcn_##name##_x(), __builtin_amdgcn_##name##_y(), 0}
#define threadIdx AXES(workitem_id)
#define blockIdx AXES(workgroup_id)
#define blockDim AXES(workgroup_size)
";

impl Board {
    const fn new(processor: &'static str, ordinal: usize, width: usize) -> Self {
        Self {
            processor,
            ordinal,
            width,
        }
    }

    pub fn is_radeon(self) -> bool {
        self.processor == "gfx1100"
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

/// Makes a test of a function of a [`Board`], for the three processors and any further boards.
macro_rules! on_each_board {
    ($function:ident $(, $name:ident = $board:ident)*) => {
        mod $function {
            crate::boards::on_each_board!(
                @$function: gfx90a = GFX90A, gfx942 = GFX942, gfx1100 = GFX1100 $(, $name = $board)*
            );
        }
    };
    (@$function:ident: $($name:ident = $board:ident),*) => {$(
        #[test]
        fn $name() {
            harness::on("mixed").run(|| super::$function(crate::boards::$board));
        }
    )*};
}
pub(crate) use on_each_board;
