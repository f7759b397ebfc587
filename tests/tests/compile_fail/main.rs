//! Misuse that must not compile.

#[test]
#[ignore = "slow"]
fn misuse_does_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/compile_fail/cases/*.rs");
}
