use rocm_safe::hip::{Function, Graph, LaunchConfig, Stream};

fn launch(function: &Function, graph: &mut Graph, stream: &Stream) {
    let _ = function.launch(stream, LaunchConfig::new(1, 1), ());
    let _ = graph.launch(stream);
}

fn main() {}
