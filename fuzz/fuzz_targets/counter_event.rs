//! Names of counter events.

#![no_main]

use rocm_safe::counters::Event;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(event) = text.parse::<Event>() {
        assert_eq!(event.to_string().parse::<Event>().unwrap(), event);
        let upper: Event = text.to_ascii_uppercase().parse().unwrap();
        assert!(upper.as_ref().eq_ignore_ascii_case(event.as_ref()));
    }
});
