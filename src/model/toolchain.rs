//! What a manifest may say of a toolchain, and the platforms that outputs run on.

use std::collections::BTreeMap;

use super::{Key, Located, Named};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Platform {
    Emscripten,
    Wasi,
    /// A module that needs no system.
    Wasm,
    Native,
    Mono,
}

impl Named for Platform {
    const WHAT: &str = "platform";
    const NAMES: &[(&str, Self)] = &[
        ("emscripten", Self::Emscripten),
        ("wasi", Self::Wasi),
        ("wasm", Self::Wasm),
        ("native", Self::Native),
        ("mono", Self::Mono),
    ];
}

impl Platform {
    pub const ALL: &[Self] = &[Self::Emscripten, Self::Wasi, Self::Wasm, Self::Native, Self::Mono];

    pub fn is_wasm(self) -> bool {
        matches!(self, Self::Emscripten | Self::Wasi | Self::Wasm)
    }

    /// The toolchain whose compilers serve it, also in builds that others run.
    pub fn toolchain(self) -> &'static str {
        if self == Self::Wasm { Self::Wasi.name() } else { self.name() }
    }

    pub fn can_link(self, library: Self) -> bool {
        self == library || (self.is_wasm() && library == Self::Wasm)
    }
}

/// Checking a manifest against it needs none of the toolchain's programs.
#[derive(Debug)]
pub struct ToolchainSpec {
    pub name: &'static str,
    /// With more than one, a target has to choose.
    pub platforms: &'static [Platform],
    pub extensions: &'static [&'static str],
    /// The nodes that it takes beside those of every target.
    pub nodes: &'static [&'static str],
    /// The tools that a `toolchain` block may choose.
    pub tools: &'static [&'static str],
    /// Regular expressions for raw flags that would set a managed setting on its platform. Flags are joined by spaces
    /// to be matched.
    pub managed_flags: &'static [(&'static str, Key)],
    /// False if its programs have a runtime of their own, whose allocator and first memory are not C's.
    pub may_be_c: bool,
    /// For a plugin: the name of one that is built in, or a path from the project's folder.
    pub plugin: Option<Located<String>>,
}

impl ToolchainSpec {
    /// What a toolchain has unless it says otherwise.
    pub const PLAIN: Self = Self {
        name: "",
        platforms: Platform::ALL,
        extensions: &[],
        nodes: &[],
        tools: &[],
        managed_flags: &[],
        may_be_c: true,
        plugin: None,
    };

    /// Whether handheld runs the compilers itself, and so has the objects and the linker's map.
    pub fn compiles(&self) -> bool {
        !self.extensions.is_empty()
    }
}

/// A `toolchain` block.
#[derive(Clone, Default, Debug)]
pub struct ToolChoices {
    /// A name to look for on `PATH`, or, if it has a slash, a path from the project's folder.
    pub tools: BTreeMap<String, Located<String>>,
    pub version: Option<Located<String>>,
}
