//! What a build script writes, and what it tells cargo.

use std::path::Path;
use std::{env, fs};

use rocm_safe_build::Build;

const DATA: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/data/typed");
const VARIED: [&str; 4] = [
    "varied.hip",
    "include/particle.h",
    "varied.rs",
    "varied.hipfb",
];

fn scale() {
    let build = Build::new("scale.hip").targets(["gfx90a", "gfx1100"]);
    build.generate("scale.rs");
}

fn varied() {
    Build::new("varied.hip")
        .targets(["gfx90a", "gfx1100"])
        .include_dir("include")
        .define("SCALE", 4)
        .name_expression("math::fill<uint8_t>")
        .generate("varied.rs");
}

/// Runs `script` as a build script, in a copy of `files`. Gives what it printed.
fn run_in_copy(setup: harness::Setup, files: &[&str], script: impl FnOnce()) -> Option<String> {
    let output = setup.output(|| {
        let directory = tempfile::tempdir().unwrap();
        env::set_current_dir(&directory).unwrap();
        fs::create_dir("include").unwrap();
        for file in files {
            fs::copy(Path::new(DATA).join(file), file).unwrap();
        }
        script();
    });
    output.as_ref().map(harness::stdout)
}

fn without_rocm() -> harness::Setup {
    harness::any_gpu().env("ROCM_PATH", DATA)
}

fn edit(file: &str, old: &str, new: &str) {
    let text = fs::read_to_string(file).unwrap();
    fs::write(file, text.replace(old, new)).unwrap();
}

#[test]
#[ignore = "rewrites the files in tests/data/typed"]
fn regenerate() {
    harness::any_gpu().run(|| {
        env::set_current_dir(DATA).unwrap();
        for file in ["scale.rs", "varied.rs"] {
            fs::write(file, "").unwrap();
        }
        scale();
        varied();
    });
}

#[test]
fn a_changed_header_gives_the_module_that_the_other_tests_use() {
    let said = run_in_copy(harness::any_gpu(), &VARIED, || {
        let before = fs::read_to_string("varied.rs").unwrap();
        edit("include/particle.h", "double mass;", "double weight;");
        edit("varied.hip", "mass", "weight");
        edit(
            "varied.hip",
            "#define COPY",
            "#warning mind the gap\n#define COPY",
        );
        varied();
        let after = fs::read_to_string("varied.rs").unwrap();
        // `int64_t` is mangled as `x` before ROCm 7, and as `l` since.
        let body = |text: &str| {
            text.split_once("\n\n")
                .unwrap()
                .1
                .replace("halfPl", "halfPx")
        };
        let advice = "if the generator has changed, run the ignored test `regenerate`";
        assert_eq!(
            body(&after),
            body(&before).replace("mass", "weight"),
            "{advice}"
        );
        for comment in [
            "/// Sets out\\[i\\] = a \\* x\\[i\\] + bias\\[i\\], for i \\< n.",
            "/// `bias` may be null.",
            "/// Adds `step` to a particle.",
            "/// Stores `value`.",
            "/// Copies 16 bytes.",
        ] {
            assert!(after.contains(comment), "{comment}");
        }
    });
    let Some(said) = said else { return };
    let has = |start: &str, part: &str| {
        said.lines()
            .any(|it| it.starts_with(start) && it.contains(part))
    };
    assert!(
        has("cargo::rerun-if-changed=", "include/particle.h"),
        "{said}"
    );
    assert!(
        has("cargo::warning=", "/varied.hip:28:2: warning: mind the gap"),
        "{said}"
    );
}

#[test]
fn committed_files_need_no_rocm_until_a_source_changes() {
    let files = [&VARIED[..], &["scale.hip", "scale.rs", "scale.hipfb"]].concat();
    let said = run_in_copy(without_rocm(), &files, || {
        edit("varied.hip", "\n", "\r\n");
        scale();
        varied();
        println!("now a header changes");
        edit("include/particle.h", "double", "float");
        varied();
    });
    let Some(said) = said else { return };
    let (fresh, stale) = said.split_once("now a header changes").unwrap();
    assert!(!fresh.contains("cargo::error"), "{fresh}");
    assert!(
        stale.contains("cargo::error=varied.rs is missing or out of date"),
        "{stale}"
    );
    assert!(stale.contains("libhiprtc"), "{stale}");
}

#[test]
fn an_error_is_cargos_and_names_the_file_and_line() {
    let said = run_in_copy(harness::any_gpu(), &VARIED[..2], || {
        edit("include/particle.h", "double mass", "dubble mass");
        varied();
        assert!(!Path::new("varied.rs").exists());
        println!("in {}", env::current_dir().unwrap().display());

        fs::write("mine.rs", "fn main() {}").unwrap();
        let build = Build::new("varied.hip");
        build.generate("mine.rs");
        build.targets(["GFX90A, gfx1100"]).generate("mine.rs");
        Build::new("absent.hip")
            .targets(["gfx90a"])
            .generate("absent.rs");
        assert_eq!(fs::read_to_string("mine.rs").unwrap(), "fn main() {}");
    });
    let Some(said) = said else { return };
    let directory = said.lines().find_map(|it| it.strip_prefix("in ")).unwrap();
    for error in [
        &format!("{directory}/include/particle.h:5:5: error: unknown type name 'dubble'"),
        "name at least one GPU",
        "mine.rs is not a generated file",
        &format!("cannot read {directory}/absent.hip"),
    ] {
        assert!(
            said.contains(&format!("cargo::error={error}")),
            "{error}\n{said}"
        );
    }
}
