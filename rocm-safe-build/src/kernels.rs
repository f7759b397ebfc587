//! Lists the kernels that the targets' code objects have.

use anyhow::{Result, ensure};
use cpp_demangle::{DemangleOptions, Symbol};
use rocm_safe::code_object::{self, Argument};
use rocm_safe::hip::Compiled;

pub(crate) struct Kernel<'a> {
    /// Such as `math::scale<float>`. An overloaded kernel's name has its parameters too.
    pub name: String,
    /// What finds it in a loaded module: its symbol, or a name expression.
    pub key: String,
    /// A name expression to add when it is compiled at run time. Its symbol may differ then, since
    /// `int64_t` is `long long` before ROCm 7 and `long` since.
    pub alias: Option<String>,
    /// Whether every target has it. If not, asking for it by its alias could fail the compile.
    pub is_everywhere: bool,
    pub code: &'a code_object::Kernel,
}

/// A kernel may be missing for some targets, but its parameters must be the same wherever it is.
pub(crate) fn of<'a>(all: &'a [Compiled], expressions: &[String]) -> Result<Vec<Kernel<'a>>> {
    let mut kernels: Vec<Kernel<'a>> = Vec::new();
    for compiled in all {
        let target = compiled.code_object().target();
        for code in compiled.code_object().kernels() {
            let symbol = code.name();
            let Some(signature) = code.signature() else {
                anyhow::bail!(
                    "the types of the kernel {symbol} are unknown for {target}; is -g0 set?"
                );
            };
            if let Some(known) = kernels.iter().find(|it| it.code.name() == symbol) {
                let types = |it: &'a code_object::Kernel| it.arguments().iter().map(Argument::ty);
                ensure!(
                    types(known.code).eq(types(code)),
                    "the parameters of {signature} for {target} differ from those for another target"
                );
                continue;
            }
            let is_its_expression = |it: &&String| compiled.lowered_name(it).ok() == Some(symbol);
            let expression = expressions.iter().find(is_its_expression).cloned();
            let alias = demangle(symbol, DemangleOptions::new().no_params());
            let alias = alias.filter(|_| expression.is_none());
            let key = expression.unwrap_or_else(|| symbol.to_owned());
            let name = alias.clone().unwrap_or_else(|| key.clone());
            let is_everywhere = all.iter().all(|it| it.code_object().kernel(symbol).is_ok());
            kernels.push(Kernel {
                name,
                key,
                alias,
                is_everywhere,
                code,
            });
        }
    }

    // An expression cannot name an overloaded function, or a template that is instantiated with a
    // type such as a lambda's.
    let names = Vec::from_iter(kernels.iter().map(|kernel| kernel.name.clone()));
    for kernel in &mut kernels {
        if names.iter().filter(|name| **name == kernel.name).count() > 1 {
            kernel.alias = None;
            if let Some(full) = demangle(&kernel.key, DemangleOptions::new()) {
                kernel.name = full;
            }
        }
        kernel
            .alias
            .take_if(|alias| alias.contains(['(', '{', '$']));
    }
    // Compilers differ in the order in which they emit kernels.
    kernels.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(kernels)
}

/// `None` for an `extern "C"` kernel.
fn demangle(symbol: &str, options: DemangleOptions) -> Option<String> {
    let symbol = Symbol::new(symbol)
        .ok()
        .filter(|_| symbol.starts_with("_Z"))?;
    let name = symbol
        .demangle_with_options(&options.no_return_type())
        .ok()?;
    Some(name.replace("(anonymous namespace)::", ""))
}
