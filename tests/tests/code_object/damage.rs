use rocm_safe::Error;
use rocm_safe::code_object::CodeObject;

use crate::*;

#[test]
fn every_truncation_is_refused() {
    for image in [V4, V5, V6] {
        for length in 0..image.len() {
            let result = CodeObject::parse(&image[..length]);
            assert!(matches!(result, Err(Error::InvalidImage(_))), "{length}");
        }
    }
}

#[test]
fn a_refusal_names_the_cause() {
    let edited = |at, byte| edited(V6, at, byte);
    for (image, cause) in [
        (b"__global__ void k() {}".to_vec(), "neither an ELF"),
        (b"BC\xc0\xde".to_vec(), "bitcode"),
        (edited(18, 62), "another machine"),
        (edited(16, 1), "not been linked"),
        (edited(8, 1), "version 3 is not supported"),
        (edited(8, 5), "version 7 is not supported"),
        // The relocation's address, saxpy's entry offset, and its descriptor's LDS size.
        (edited(0xb48 + 2, 1), "relocation writes outside"),
        (edited(0xb80 + 18, 1), "does not point at its code"),
        (edited(0xb80, 1), "disagree"),
        (replaced(V6, b".offset\x18", b".offset\x7f"), "out of place"),
        (replaced(V6, b".size\x02", b".size\x01"), "wrong size"),
        (
            replaced(V6, b"wavefront_size\x40", b"wavefront_size\0"),
            "wavefront_size",
        ),
        (
            replaced(V6, b"\xa8saxpy.kd", b"\xa8saxpi.kd"),
            "saxpi.kd is missing",
        ),
        (replaced(V6, b".strtab", b".strtub"), "misnamed"),
        (replaced(PRINTF, b"0:0:", b"0:x:"), "printf formats"),
    ] {
        let message = CodeObject::parse(&image).unwrap_err().to_string();
        assert!(message.contains(cause), "{cause}: {message}");
    }
}
