//! What the manifest and the pipeline know of a platform. Each platform's folder declares one of these.

use super::{Kind, OsName};

#[derive(Debug)]
pub struct PlatformSpec {
    pub name: &'static str,
    /// The toolchain whose compilers serve it, also in builds that others run.
    pub toolchain: &'static str,
    pub kinds: &'static [Kind],
    /// Of the nodes that only some platforms take, those that it does. A property follows its node after a space.
    pub nodes: &'static [&'static str],
    /// The other platforms whose libraries it links.
    pub links: &'static [&'static str],
    /// The other platforms whose shared libraries its programs load as they run.
    pub loads: &'static [&'static str],
    pub patterns: Patterns,
    /// Whether it makes machine code, and so takes only devices that have an `arch`.
    pub needs_arch: bool,
    /// The only system that takes its files. A device that names none is taken to run it.
    pub os: Option<OsName>,
    /// Whether data, stack and heap share one memory that the cap covers, as in wasm.
    pub has_linear_memory: bool,
    /// Whether a device's limits are built into the files, so that `build-for` brings those of the other device.
    pub builds_limits_in: bool,
}

impl PlatformSpec {
    pub fn can_link(&self, library: &Self) -> bool {
        self.name == library.name || self.links.contains(&library.name)
    }

    pub fn can_load(&self, library: &Self) -> bool {
        self.loads.contains(&library.name)
    }
}

/// Where the `output` of a build that someone else runs may have patterns.
#[derive(Clone, Copy, Debug)]
pub enum Patterns {
    Nowhere,
    AfterFirst,
    /// The first may be one too, unless a command makes the files.
    Anywhere,
}

impl Patterns {
    pub fn are_allowed_at(self, index: usize, is_prebuilt: bool) -> bool {
        match self {
            Self::Nowhere => false,
            Self::AfterFirst => index > 0,
            Self::Anywhere => index > 0 || is_prebuilt,
        }
    }
}
