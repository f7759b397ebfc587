use rocm_safe::hip::Stream;

fn count(stream: &Stream) {
    let mut calls = 0;
    let _ = stream.add_callback(|| calls += 1);
}

fn main() {}
