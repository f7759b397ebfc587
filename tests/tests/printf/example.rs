use std::process::{Command, Output};

fn run(arguments: &[&str]) -> Output {
    let example = rocm_sim::build_example("printf_budget").unwrap();
    Command::new(example).args(arguments).output().unwrap()
}

#[test]
fn it_prints_the_record_and_the_capacity() {
    for (arguments, record, capacity) in [
        (&["Hello World\\n"][..], 12, 349_524),
        (&["%s", &"x".repeat(55)], 68, 61_680),
        (&["-> %d %.1f %s", "-7", "-1e3", "12345678"], 44, 95_324),
        (&["%*d", "0x10", "'a", "surplus"], 36, 116_508),
        (&["--run-time", "123456\\n"], 12, 349_524),
    ] {
        let text = harness::stdout(&run(arguments));
        let expected = format!("record_bytes\t{record}\ncapacity\t{capacity}\n");
        assert!(text.starts_with(&expected), "{arguments:?}:\n{text}");
    }
    let text = harness::stdout(&run(&["%d", "1", "--threads", "100000", "--calls", "3"]));
    assert!(text.ends_with("succeeded\t209714\ndropped\t90286\ncalls_per_thread\t2\n"));
}

#[test]
fn a_mistake_is_explained() {
    for (arguments, cause) in [
        (&["\\t%d %d", "1"][..], "byte 5: too few arguments"),
        (&["100%"], "byte 3"),
        (&["%d", "seven"], "not an integer"),
    ] {
        let output = run(arguments);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && message.contains(cause),
            "{message}"
        );
    }
}
