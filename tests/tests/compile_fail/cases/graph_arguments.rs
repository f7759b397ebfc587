use rocm_safe::hip::{DeviceBuffer, Function, Graph, LaunchConfig};

fn change(graph: &mut Graph, function: &Function, x: &mut DeviceBuffer<u32>) {
    let config = LaunchConfig::new(1, 1);
    let _ = graph.set_launch(0, function, config, (&*x, &mut *x));
}

fn main() {}
