//! Names of counter events.

#![no_main]

use rocm_safe::counters::Event;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(event) = text.parse::<Event>() {
        assert_eq!(event.to_string().parse::<Event>().unwrap(), event);
        assert_eq!(text.to_ascii_uppercase().parse::<Event>().unwrap(), event);
    }
});
