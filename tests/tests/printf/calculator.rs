use rocm_safe::Error;
use rocm_safe::printf::Argument::{Bytes, Scalar, String};
use rocm_safe::printf::{Buffer, Format, Parameter};

#[test]
fn a_fault_has_its_position() {
    for (format, arguments, position) in [
        ("100%", &[][..], 3),
        ("50% more", &[], 2),
        ("%d %-5.", &[Scalar], 3),
        ("é %y", &[Scalar], 3),
        ("%1$d", &[Scalar], 0),
        ("%% %ls", &[String(1)], 3),
        ("%Lf", &[Scalar], 0),
        ("a\0b", &[], 1),
        ("%d and %d", &[Scalar], 7),
        ("x %*.*f", &[Scalar, Scalar], 2),
        ("%d %s", &[Scalar, Scalar], 3),
        (&"x".repeat(2 << 20), &[], 1 << 20),
    ] {
        match Format::parse(format).and_then(|format| format.record_bytes(arguments)) {
            Err(Error::Parse(error)) => {
                assert_eq!(error.position(), Some(position), "{error}");
                assert!(error.to_string().contains(&format!("byte {position}")));
            }
            other => panic!("{format}: {other:?}"),
        }
    }
}

#[test]
fn parameters_are_in_order() {
    use Parameter::*;
    let format = Format::parse("%% %+08.*lf %-*s %hhx %zu %c %p").unwrap();
    let expected = [
        Integer, Float, Integer, String, Integer, Integer, Character, Pointer,
    ];
    assert!(format.parameters().eq(expected));
}

#[test]
fn the_buffer_holds_what_hip_was_seen_to_hold() {
    let buffer = Buffer::default();
    assert_eq!(
        (buffer.bytes(), buffer.usable_bytes()),
        (4_194_304, 4_194_288)
    );
    assert_eq!(buffer.capacity(68).unwrap(), 61_680);
    assert_eq!(buffer.capacity(12).unwrap(), 349_524);
    let budget = buffer.budget(68, 65_536, 1).unwrap();
    assert_eq!((budget.succeeded(), budget.dropped()), (61_680, 3856));
    assert_eq!(budget.max_calls_per_thread(), 0);
}

#[test]
fn impossible_sizes_are_errors() {
    let buffer = Buffer::default();
    assert!(buffer.capacity(0).is_err());
    assert!(buffer.budget(12, 0, 1).is_err());
    assert!(buffer.budget(12, u64::MAX, 2).is_err());
    assert_eq!(Buffer::new(3).capacity(12).unwrap(), 0);
    let format = Format::parse("%s").unwrap();
    assert!(format.record_bytes(&[String(usize::MAX)]).is_err());
    assert!(
        format
            .record_bytes(&[String(1), Bytes(usize::MAX)])
            .is_err()
    );
}
