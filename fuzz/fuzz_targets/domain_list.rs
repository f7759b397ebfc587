//! Lists of tracing domains.

#![no_main]

use rocm_safe::trace::DomainList;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(list) = text.parse::<DomainList>() {
        assert!(list.names().all(|name| !name.is_empty()));
        assert_eq!(list.to_string().parse::<DomainList>().unwrap(), list);
        assert_eq!(
            text.to_ascii_uppercase().parse::<DomainList>().unwrap(),
            list
        );
    }
});
