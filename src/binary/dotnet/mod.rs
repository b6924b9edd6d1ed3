//! .NET assemblies: who they are, what they take from others, and what in their code needs a JIT.

mod calls;
mod code;
mod features;
mod generics;
mod il;
mod imports;
mod jit;
mod metadata;
mod signature;
#[cfg(test)]
mod tests;

use anyhow::Result;

pub use features::deny_dynamic_code;
pub use imports::{Identity, Types, identify, look_up, read_imports};
pub use jit::NeedsJit;
pub use metadata::is_assembly;

use self::code::{Assembly, Use};
use crate::engine::FilePath;

/// What a compiler for IL2CPP or NativeAOT knows of a program's own assemblies, as lines for a watcher: `assembly NAME`,
/// `callback METHOD` for one that is marked, `reflects` if any makes generics, and then `generic INSTANCE`.
pub fn compiled_ahead(files: &[(&FilePath, Vec<u8>)]) -> Result<Vec<String>> {
    let assemblies = jit::read_all(files)?;
    let mut lines = Vec::new();
    for assembly in &assemblies {
        lines.extend(assembly.name().map(|name| format!("assembly {name}")));
        lines.extend(assembly.marked(jit::CALLBACK_ATTRIBUTE).iter().map(|method| format!("callback {method}")));
    }
    if assemblies.iter().any(makes_generics) {
        lines.push("reflects".into());
        lines.extend(generics::instantiated(&assemblies)?.iter().map(|instance| format!("generic {instance}")));
    }
    Ok(lines)
}

fn makes_generics(assembly: &Assembly) -> bool {
    let mut uses = assembly.methods().flat_map(|method| assembly.uses(method));
    uses.any(|used| matches!(used, Use::Call(call) if call.name.starts_with("MakeGeneric")))
}
