//! Names of SMI events.

#![no_main]

use rocm_safe::smi::events::EventName;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(name) = text.parse::<EventName>() {
        assert_eq!(name.to_string().parse::<EventName>().unwrap(), name);
        assert_eq!(
            text.to_ascii_uppercase().parse::<EventName>().unwrap(),
            name
        );
    }
});
