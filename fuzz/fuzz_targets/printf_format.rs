//! printf formats.

#![no_main]

use rocm_safe::Error;
use rocm_safe::printf::{Argument, Format};

libfuzzer_sys::fuzz_target!(|text: &[u8]| match Format::parse(text) {
    Ok(format) => {
        let arguments = vec![Argument::String(7); format.parameters().len()];
        let bytes = format.record_bytes(&arguments).unwrap();
        assert_eq!(bytes, 12 + 8 * arguments.len());
        if let Some(fewer) = arguments.get(1..) {
            assert!(format.record_bytes(fewer).is_err());
        }
        assert!(format.at_run_time().record_bytes(&arguments).unwrap() >= bytes);
    }
    Err(Error::Parse(error)) => assert!(matches!(text[error.position().unwrap()], b'%' | 0)),
    Err(other) => panic!("{other}"),
});
