use rocm_safe::hsa::{Batch, Function, LaunchConfig, Queue};

fn dispatch(queue: &Queue, function: &Function, batch: &Batch) {
    let _ = queue.dispatch(function, LaunchConfig::new(1, 1), ());
    let _ = batch.submit();
}

fn main() {}
