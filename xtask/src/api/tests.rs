//! Small crates before and after a change, through the real cargo and rustdoc.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::*;
use crate::write;

/// A module's source, a part of it, and what replaces that part.
type Change = (&'static str, &'static str, &'static str);

const FLAGS: &str = r#"pub struct F(u8);
    impl F { pub const A: Self = Self(1); pub fn bits(&self) -> u8 { self.0 } }
    impl std::fmt::Debug for F {
        fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result { f.write_str("A") }
    }"#;
const ERROR: &str = r#"#[derive(Debug)] pub struct E; impl std::error::Error for E {}
    impl std::fmt::Display for E {
        fn fmt(&self, _: &mut std::fmt::Formatter) -> std::fmt::Result { Ok(()) }
    } /**/"#;
const GENERIC: &str = "pub struct S<T>(T); impl<T: Clone> S<T> { pub fn f(&self) {} }";
const SEALED: &str = "mod a { pub trait Seal {} } pub trait T: a::Seal { fn f(); }";

/// Each change, and the subject that must be found broken. `@` is the module's path.
#[rustfmt::skip]
const BREAKS: &[(Change, &str)] = &[
    // Bounds.
    (("pub fn f<T: Clone>(_: T) {}", "Clone", "Clone + Send"), "@::f()"),
    (("pub fn f<T>(_: T) {}", "{}", "where T: 'static {}"), "@::f()"),
    (("pub fn f<T: ?Sized>(_: &T) {}", ": ?Sized", ""), "@::f()"),
    (("pub fn f(_: impl Fn()) {}", "Fn()", "Fn() + Send"), "@::f()"),
    ((GENERIC, "T: Clone", "T: Copy"), "@::S::f()"),
    ((GENERIC, "<T: Clone> S<T>", " S<u8>"), "the impl of @::S::f()"),
    (("pub struct S<T>(T);", "<T>", "<T: Copy>"), "@::S"),
    (("pub trait T {} impl<X> T for X {}", "<X>", "<X: Send>"), "impl T of @::T"),
    (("pub trait T {}", "T {", "T: Send {"), "@::T"),
    // Order and layout.
    (("pub enum E { A, B }", "A, B", "B, A"), "the number of @::E::A"),
    (("#[non_exhaustive] pub enum E { A, B }", "A,", "A, C,"), "the number of @::E::B"),
    (("pub enum E { A = 1, B }", "1", "2"), "the number of @::E::B"),
    (("#[non_exhaustive] pub enum E { A(u8), B }", "A(u8), B", "B, A(u8)"), "@::E::B comes after A"),
    (("#[repr(C)] pub struct S { pub a: u8, pub b: u8 }", "a: u8, pub b", "b: u8, pub a"), "the place of @::S.a"),
    (("#[repr(C)] pub struct S(pub u8);", "#[repr(C)]", ""), "the repr of @::S"),
    (("#[repr(u8)] pub enum E { A }", "u8", "u16"), "the repr of @::E"),
    // Constants.
    (("pub const C: u32 = 1;", "1", "2"), "the value of @::C"),
    (("const P: u32 = 1; pub const C: u32 = P + 5;", "1", "2"), "the value of @::C"),
    (("pub const C: &str = \"a\";", "\"a", "\"b"), "the value of @::C"),
    (("pub const C: &[u32] = &[1, 5];", "1, ", ""), "the value of @::C"),
    (("#[derive(Debug)] pub struct S(pub u8); impl S { pub const C: S = S(1); }", "1", "2"), "the value of @::S::C"),
    ((FLAGS, "Self(1)", "Self(2)"), "the value of @::F::A"),
    // Auto traits.
    (("pub struct S(u8);", "u8", "*const u8"), "impl Send of @::S"),
    (("pub struct S(u8);", "u8", "std::cell::Cell<u8>"), "impl Sync of @::S"),
    (("pub struct S<T>(Box<T>);", "Box", "std::sync::Arc"), "impl Send of @::S"),
    (("pub fn f(_: u8) -> impl Sized { 1 }", "1", "std::rc::Rc::new(1)"), "the result of @::f is Send"),
    (("pub struct S; impl S { pub async fn f(&self) { let _x = 1; async {}.await } }", "1", "std::rc::Rc::new(1)"), "the result of @::S::f is Send"),
    // Features.
    (("/**/ pub fn f() {}", "/**/", "#[cfg(feature = \"a\")]"), "@::f()"),
    (("#[cfg(feature = \"a\")] pub fn f() {}", "\"a\"", "\"b\""), "@::f()"),
    // Items.
    (("pub fn f() {}", "pub", ""), "@::f()"),
    (("pub fn f() {}", "pub", "pub unsafe"), "@::f()"),
    (("pub const fn f() {}", "const", ""), "@::f() is const"),
    (("pub fn f(_: u32) {}", "32", "64"), "@::f()"),
    (("pub type T = u32;", "32", "64"), "@::T"),
    (("mod a { pub struct S; } pub use a::*;", "pub use a::*;", ""), "@::S"),
    (("pub mod a { pub struct S; } pub mod b { pub struct S; } pub fn f(_: a::S) {}", "a::S", "b::S"), "@::f()"),
    (("#[derive(Clone)] pub struct S;", "Clone", "Debug"), "impl Clone of @::S"),
    (("pub struct S; impl Iterator for S { type Item = u8; fn next(&mut self) -> Option<u8> { None } }", "u8", "u16"), "impl Iterator of @::S"),
    (("pub struct S { pub a: u8 }", "u8", "u16"), "@::S.a"),
    (("pub struct S { pub a: u8 }", "u8", "u8, pub b: u8"), "all the fields of @::S"),
    (("pub struct S { pub a: u8 }", "u8", "u8, b: u8"), "all the fields of @::S"),
    (("pub enum E { A }", "A", "A, B"), "all the variants of @::E"),
    (("pub enum E { A }", "pub", "#[non_exhaustive] pub"), "all the variants of @::E"),
    (("pub enum E { A(u8) }", "u8", "u8, u8"), "all the fields of @::E::A"),
    (("pub trait T { fn f(); }", "fn f();", "fn f(); fn g();"), "all that an impl of @::T needs"),
    (("pub trait T { /**/ }", "/**/", "fn f<X>(&self) {}"), "dyn @::T"),
    ((ERROR, "/**/", "struct P; impl From<P> for E { fn from(_: P) -> E { E } }"), "@::E converts only from itself"),
];

#[rustfmt::skip]
const HARMLESS: &[Change] = &[
    ("pub fn f(x: u8) {}", "x:", "y:"),
    ("pub fn f() {}", "pub", "pub fn g() {} #[deprecated] pub const"),
    ("pub fn f<T: Clone + Send>(_: T) {}", " + Send", ""),
    ("pub fn f<T: Clone>(_: T) {}", "<T: Clone>(_: T)", "<U>(_: U) where U: Clone"),
    (GENERIC, "T: Clone", "T"),
    ("pub struct S; impl S { pub fn f() -> S { S } }", "-> S", "-> Self"),
    ("pub struct S(u8);", "u8", "u64, String"),
    ("pub struct S;", "pub", "#[derive(Clone)] pub"),
    ("pub struct S { pub a: u8, pub b: u8 }", "a: u8, pub b", "b: u8, pub a"),
    ("#[non_exhaustive] pub struct S { pub a: u8 }", "u8", "u8, pub b: u8"),
    ("#[non_exhaustive] pub enum E { A }", "A", "A, B"),
    ("#[non_exhaustive] pub enum E { A(u8), B }", "B", "C, B"),
    ("pub const C: u32 = 4;", "4", "2 + 2"),
    ("pub const C: &[u32] = &[1];", "1", "0, 1"),
    ("pub fn f() -> impl Sized { std::rc::Rc::new(1) }", "std::rc::Rc::new(1)", "1"),
    ("pub trait T { fn f(); }", "fn f();", "fn f(); fn g() {}"),
    (SEALED, "fn f();", "fn f(); fn g();"),
    // Private modules move, and a type gains a path.
    (SEALED, "a { pub trait Seal {} } pub trait T: a::", "b { pub trait Seal {} } pub trait T: b::"),
    ("mod a { pub struct S; } pub use a::S; pub fn f(_: S) {}", "a { pub struct S; } pub use a::S", "b { pub mod c { pub struct S; } } pub use b::c::*"),
    ("pub mod m { pub struct S; } pub fn f(_: m::S) {}", "pub fn", "pub use m::S as A; pub use m::S as z; pub fn"),
];

fn compare_crates(sources: [String; 2], manifests: [&str; 2]) -> Findings {
    let scratch = tempfile::tempdir().unwrap();
    let places = ["before", "after"].map(|name| scratch.path().join(name));
    for ((place, source), rest) in places.iter().zip(sources).zip(manifests) {
        let manifest = format!(
            "[workspace]\n[package]\nname = \"demo\"\nversion = \"1.0.0\"\nedition = \"2024\"\n{rest}"
        );
        write(&place.join("Cargo.toml"), &manifest).unwrap();
        write(&place.join("Cargo.lock"), "version = 4\n").unwrap();
        let source = format!("#![allow(warnings)]\n{source}");
        write(&place.join("src/lib.rs"), &source).unwrap();
    }
    compare(&places[0], &places[1], scratch.path()).unwrap()
}

/// Compares crates in which the module `m0` has the first change, and so on.
fn findings(changes: impl Iterator<Item = Change>) -> Findings {
    let (mut before, mut after) = (String::new(), String::new());
    for (number, (source, old, new)) in changes.enumerate() {
        assert!(source.contains(old), "{source}");
        let changed = source.replace(old, new);
        writeln!(before, "pub mod m{number} {{ {source} }}").unwrap();
        writeln!(after, "pub mod m{number} {{ {changed} }}").unwrap();
    }
    compare_crates([before, after], ["[features]\na = []\nb = []"; 2])
}

#[test]
fn each_kind_of_break_is_caught() {
    let found = findings(BREAKS.iter().map(|(change, _)| *change));
    let subjects = BREAKS.iter().enumerate();
    let subjects = subjects.map(|(n, (_, subject))| subject.replace('@', &format!("demo::m{n}")));
    let missed = Vec::from_iter(subjects.filter(|subject| !found.broken.contains_key(subject)));
    assert!(missed.is_empty(), "{missed:#?} in {:#?}", found.broken);
    assert_eq!(found.unchecked, [""; 0]);
}

#[test]
fn additions_and_private_changes_pass() {
    let found = findings(HARMLESS.iter().copied());
    assert_eq!(found.broken, BTreeMap::new());
    assert_eq!(found.unchecked, [""; 0]);
}

#[test]
fn the_manifest_is_held_to_and_gaps_are_named() {
    let source = "pub fn generic<T>(_: T) -> impl Sized {}";
    let mut found = compare_crates(
        [source, source].map(str::to_owned),
        [
            "rust-version = \"1.88\"\n[features]\ndefault = [\"a\", \"b\"]\na = []\nb = []\nc = []",
            "rust-version = \"1.89\"\n[features]\ndefault = [\"d\"]\na = []\nb = []\nd = [\"b\"]",
        ],
    );
    let expected = [
        "feature demo/c gives c",
        "feature demo/default gives a",
        "the oldest Rust of demo",
    ];
    let subjects = BTreeSet::from_iter(found.broken.keys().map(String::as_str));
    assert_eq!(subjects, expected.into());
    assert!(matches!(&found.unchecked[..], [gap] if gap.contains("demo::generic")));

    found
        .excuse("# Why.\r\nthe oldest Rust of demo \r\n\r\n")
        .unwrap();
    assert_eq!((found.broken.len(), found.unchecked.len()), (2, 2));
    assert!(found.excuse("the oldest Rust of demo").is_err());
}
