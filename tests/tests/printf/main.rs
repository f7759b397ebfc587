//! Device printf.

mod buffered;
mod calculator;
mod example;
mod output;
mod sizes;

use rocm_safe::hip::{Device, Module, Program};
use rocm_safe::printf::Kind;

fn load(source: &str, kind: Kind) -> Module {
    let device = Device::new(0).unwrap();
    let program = Program::new(source).printf(kind);
    let code = program.compile(device.target().unwrap()).unwrap();
    device.load_module(&code).unwrap()
}

/// What `body` writes to a pipe, and nothing that the test runner writes.
fn printed(setup: harness::Setup, body: impl FnOnce()) -> String {
    let output = setup.output(|| {
        print!("<<<");
        body();
        println!(">>>");
    });
    let text = harness::stdout(&output.expect("a test has one body"));
    let (_, text) = text.split_once("<<<").unwrap();
    text.split_once(">>>").unwrap().0.to_owned()
}
