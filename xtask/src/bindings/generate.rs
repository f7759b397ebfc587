//! Runs bindgen over AMD's headers.

use std::path::Path;

use anyhow::{Context, Result};
use bindgen::callbacks::{DeriveInfo, ParseCallbacks, TypeKind};
use bindgen::{Builder, CodegenConfig, EnumVariation, RustEdition, RustTarget};
use rocm_sim::workspace;

use super::crates::{Crate, Table};
use super::exports::{Exports, function_name};
use crate::system::write;

/// The code of a raw crate's two generated files.
pub struct Bindings {
    pub types: String,
    pub functions: String,
}

/// `committed` is the crate's current `functions.rs`.
pub fn generate(krate: &Crate, headers: &Path, committed: &str) -> Result<Bindings> {
    // Use only AMD's headers from the installation: its libc's may be too new for this libclang.
    let include = tempfile::tempdir()?;
    std::os::unix::fs::symlink(headers, include.path().join(krate.headers))?;
    // rocm_smi includes this by way of the kernel's ioctls, and uses nothing from it.
    std::fs::create_dir(include.path().join("libdrm"))?;
    write(
        &include.path().join("libdrm/drm.h"),
        "#include <linux/types.h>\n",
    )?;
    // rocBLAS, rocRAND and RCCL include these. Our headers declare the few HIP types they need.
    if !krate.from_hip.is_empty() {
        for header in ["hip_runtime.h", "hip_fp16.h", "hip_vector_types.h"] {
            write(&include.path().join("hip").join(header), "")?;
        }
    }
    let wrapper = workspace().join(format!("xtask/headers/{}.h", krate.headers));
    let builder = Builder::default()
        .header(wrapper.to_string_lossy())
        .clang_arg(format!("-I{}", include.path().display()))
        .rust_target(RustTarget::stable(85, 0).map_err(|e| anyhow::anyhow!("{e}"))?)
        .rust_edition(RustEdition::Edition2024)
        .use_core()
        .disable_header_comment()
        .generate_comments(false)
        .layout_tests(false)
        .derive_debug(false)
        .prepend_enum_name(false)
        .merge_extern_blocks(true)
        .default_enum_style(EnumVariation::NewType {
            is_bitfield: false,
            is_global: false,
        })
        .parse_callbacks(Box::new(DeriveDebug));

    let from_hip = krate.from_hip.iter();
    let types = from_hip
        .fold(builder.clone(), |builder, name| {
            let builder = builder.blocklist_type(format!("i?{name}"));
            builder.raw_line(format!("pub use hip_sys::{name};"))
        })
        .allowlist_file(format!(".*/{0}(/.*|\\.h)", krate.headers))
        .blocklist_file(".*/kfd_ioctl\\.h")
        .ignore_functions()
        .generate()?;
    let mut functions = String::from("use crate::types::*;\n");
    for table in krate.tables {
        let mut builder = builder.clone().allowlist_function(table.functions);
        if let Some(except) = table.except {
            builder = builder.blocklist_function(except);
        }
        let builder = builder.with_codegen_config(CodegenConfig::FUNCTIONS);
        let block = builder.generate()?.to_string();
        let declarations = block
            .strip_prefix("unsafe extern \"C\" {\n")
            .and_then(|rest| rest.strip_suffix("}\n"))
            .context("bindgen's output is not one formatted extern block; is rustfmt installed?")?;
        let exports = Exports::of(table, committed);
        functions += &function_table(krate, table, declarations, &exports);
    }
    Ok(Bindings {
        types: with_debug_unions(types.to_string()),
        functions,
    })
}

/// A call of `rocm_loader::function_table!` with bindgen's declarations, and docs for each.
fn function_table(krate: &Crate, table: &Table, declarations: &str, exports: &Exports) -> String {
    let Table { name, title, .. } = table;
    let mut code = format!(
        "
rocm_loader::function_table! {{
    /// The functions of {title}, under their C names.
    ///
    /// Each gives what the C function returns, or [`MissingSymbol`](crate::MissingSymbol) if the
    /// installed release does not export it.
    ///
    /// # Safety
    /// Each has the contract of its C function, in the release that is installed.
    pub struct {name}(rocm_loader::Library::{name});

"
    );
    // The macro takes no `#[must_use]` or the like from the C declaration.
    let lines = declarations.split_inclusive('\n');
    let declarations: String = lines.filter(|line| !line.starts_with("    #[")).collect();
    for declaration in declarations.split_inclusive(";\n") {
        let words = Vec::from_iter(declaration.split(|c: char| !c.is_alphanumeric() && c != '_'));
        for note in krate.notes {
            if note.names.iter().any(|name| words.contains(name)) {
                code += &format!("    /// {}\n", note.text);
            }
        }
        if let Some(line) = function_name(declaration).and_then(|name| exports.line(name)) {
            code += &format!("    /// {line}\n");
        }
        code += declaration;
    }
    code + "}\n"
}

/// Derives `Debug` for every struct. bindgen by itself skips those that contain a union.
#[derive(Debug)]
struct DeriveDebug;

impl ParseCallbacks for DeriveDebug {
    fn add_derives(&self, info: &DeriveInfo<'_>) -> Vec<String> {
        Vec::from_iter((info.kind != TypeKind::Union).then(|| "Debug".to_owned()))
    }
}

/// Adds a `Debug` for each union that prints only its name, since nothing says which field is set.
/// It is `#[inline]`, like a derived one, so that it is compiled only if it is used.
fn with_debug_unions(mut types: String) -> String {
    let mut blocks = String::new();
    for rest in types.lines().filter_map(|it| it.strip_prefix("pub union ")) {
        let name = rest.trim_end_matches(" {");
        blocks += &format!(
            "impl ::core::fmt::Debug for {name} {{
    #[inline]
    fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {{
        f.write_str(\"{name} {{ .. }}\")
    }}
}}
"
        );
    }
    types.push_str(&blocks);
    types
}
