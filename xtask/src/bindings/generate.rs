//! Runs bindgen over AMD's headers.

use std::path::Path;

use anyhow::{Result, ensure};
use bindgen::callbacks::{DeriveInfo, ParseCallbacks, TypeKind};
use bindgen::{Builder, CodegenConfig, EnumVariation, RustEdition, RustTarget};
use rocm_sim::workspace;

use super::crates::Crate;
use super::{Bindings, declarations, render};
use crate::write;

pub fn generate(krate: &Crate, headers: &Path) -> Result<Bindings> {
    // Only AMD's headers come from the tree: its C library may be too new for this libclang.
    let include = tempfile::tempdir()?;
    std::os::unix::fs::symlink(headers, include.path().join(krate.headers))?;
    // rocm_smi includes this by way of the kernel's ioctls, and uses nothing from it.
    std::fs::create_dir(include.path().join("libdrm"))?;
    write(
        &include.path().join("libdrm/drm.h"),
        "#include <linux/types.h>\n",
    )?;
    // The wrappers of the libraries that are built on HIP declare the little that they use of it.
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
    let mut functions = Vec::new();
    for table in krate.tables {
        let mut builder = builder.clone().allowlist_function(table.functions);
        if let Some(except) = table.except {
            builder = builder.blocklist_function(except);
        }
        let builder = builder.with_codegen_config(CodegenConfig::FUNCTIONS);
        let block = builder.generate()?.to_string();
        ensure!(
            block.starts_with("unsafe extern \"C\" {\n"),
            "bindgen's output is not one formatted extern block; is rustfmt installed?"
        );
        functions.extend(declarations::functions(table.name, &block)?);
    }
    Ok(Bindings {
        types: with_debug_unions(types.to_string()),
        functions: render::functions(krate, &functions),
    })
}

/// bindgen's own choice would leave out each struct that holds a union.
#[derive(Debug)]
struct DeriveDebug;

impl ParseCallbacks for DeriveDebug {
    fn add_derives(&self, info: &DeriveInfo<'_>) -> Vec<String> {
        Vec::from_iter((info.kind != TypeKind::Union).then(|| "Debug".to_owned()))
    }
}

/// A union shows its name alone, since nothing says which of its fields is set. Like a derived
/// method, this one is inline, so that no code is made for it until it is used.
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
