//! Target names.

#![no_main]

use rocm_safe::Target;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(target) = text.parse::<Target>() {
        assert_eq!(target.to_string().parse::<Target>().unwrap(), target);
        assert_eq!(text.to_ascii_uppercase().parse::<Target>().unwrap(), target);
        assert!(target.runs_on(&target));
        assert!(
            target
                .processor()
                .parse::<Target>()
                .unwrap()
                .runs_on(&target)
        );
    }
});
