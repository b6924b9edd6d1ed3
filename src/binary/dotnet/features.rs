//! Makes Mono's core library answer `RuntimeFeature.IsDynamicCodeSupported` as a runtime with no JIT does.

use anyhow::{Context, Result};

use super::code::Assembly;

const OWNER: &str = "System.Runtime.CompilerServices.RuntimeFeature";
const GETTERS: [&str; 2] = ["get_IsDynamicCodeSupported", "get_IsDynamicCodeCompiled"];
const RETURN_TRUE: [u8; 2] = [0x17, 0x2a];
const RETURN_FALSE: [u8; 2] = [0x16, 0x2a];

/// The desktop's says true even under full AOT, so code with a fallback would never take it.
pub fn deny_dynamic_code(core_library: &[u8]) -> Result<Vec<u8>> {
    let assembly = Assembly::read(core_library)?;
    let mut changed = core_library.to_vec();
    for token in assembly.methods().filter(|&token| assembly.body(token).code == RETURN_TRUE) {
        if assembly.member(token).is_some_and(|method| method.owner.name() == OWNER && GETTERS.contains(&&*method.name))
        {
            // Equal methods share one body, so it gets the address of another. That is the start of a method's row.
            let other = assembly.methods().find(|&other| assembly.body(other).code == RETURN_FALSE);
            let row_of = |method| assembly.metadata.offset_of(method);
            let (from, to) = other.and_then(row_of).zip(row_of(token)).context("no method of it returns false")?;
            changed.copy_within(from..from + 4, to);
        }
    }
    Ok(changed)
}
