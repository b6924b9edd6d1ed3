//! What Android gives to native code, and from which API level.

use std::collections::HashMap;
use std::path::PathBuf;

use crate::binary::elf::linkage::{Import, Linkage};
use crate::host::ndk;
use crate::model::{Abi, regex};

/// The libraries of the NDK's "Native APIs", each with its first level. 0 is before any that handheld knows.
pub const PUBLIC: [(&str, u32); 27] = [
    ("libc.so", 0),
    ("libm.so", 0),
    ("libdl.so", 0),
    ("libz.so", 0),
    ("liblog.so", 0),
    ("libstdc++.so", 0),
    ("libandroid.so", 0),
    ("libjnigraphics.so", 0),
    ("libEGL.so", 0),
    ("libGLESv1_CM.so", 0),
    ("libGLESv2.so", 0),
    ("libOpenSLES.so", 0),
    ("libOpenMAXAL.so", 0),
    ("libRS.so", 0),
    ("libGLESv3.so", 18),
    ("libmediandk.so", 21),
    ("libcamera2ndk.so", 24),
    ("libvulkan.so", 24),
    ("libaaudio.so", 26),
    ("libnativewindow.so", 26),
    ("libsync.so", 26),
    ("libneuralnetworks.so", 27),
    ("libamidi.so", 29),
    ("libbinder_ndk.so", 29),
    ("libicu.so", 31),
    ("libnativehelper.so", 31),
    ("libwebviewchromium_plat_support.so", 21),
];

/// The system's own libraries that old code links with, and that no app would bring itself.
const PRIVATE: [&str; 14] = [
    "libandroid_runtime.so",
    "libart.so",
    "libbinder.so",
    "libcorkscrew.so",
    "libcutils.so",
    "libdvm.so",
    "libgui.so",
    "libhardware.so",
    "libmedia.so",
    "libskia.so",
    "libstagefright.so",
    "libstlport.so",
    "libui.so",
    "libutils.so",
];

/// These are private too, but many apps bring their own.
pub const PRIVATE_OR_BROUGHT: [&str; 4] = ["libcrypto.so", "libexpat.so", "libsqlite.so", "libssl.so"];

/// Libraries that some phones' makers add, and let apps use.
const VENDORS: [&str; 4] = ["libOpenCL.so", "libcdsprpc.so", "libadsprpc.so", "libsdsprpc.so"];

/// What the NDK's own start-up code and headers bring in for level 23, with nothing in the source to show it.
const UNASKED_OF_23: [&str; 4] = ["__register_atfork", "stdin", "stdout", "stderr"];

/// Symbols had no versions up to this level.
pub const LAST_UNVERSIONED: u32 = 23;

#[derive(Clone, Copy, PartialEq)]
pub enum Provider {
    Public(u32),
    Private,
    Vendor,
    /// Such as glibc. Android has no library with a number after its name.
    Linux,
    Unknown,
}

pub fn provider(library: &str) -> Provider {
    let linux =
        r"^(ld-linux.*|libc\.musl.*|lib(c|m|dl|rt|pthread|util|resolv|gcc_s|stdc\+\+|atomic|gomp|z)\.so\.\d.*)$";
    if let Some(&(_, level)) = PUBLIC.iter().find(|(name, _)| *name == library) {
        Provider::Public(level)
    } else if PRIVATE.contains(&library) {
        Provider::Private
    } else if VENDORS.contains(&library) {
        Provider::Vendor
    } else if regex(linux).is_match(library) {
        Provider::Linux
    } else {
        Provider::Unknown
    }
}

/// Whether a file outside any package was made for Android.
pub fn is_for_android(linkage: &Linkage) -> bool {
    match &linkage.interpreter {
        Some(path) => path.starts_with("/system/") || path.starts_with("/apex/"),
        None if linkage.api_level.is_some() => true,
        None if linkage.needed.iter().any(|name| provider(name) == Provider::Linux) => false,
        None => linkage.needed.iter().any(|name| name != "libz.so" && matches!(provider(name), Provider::Public(_))),
    }
}

/// bionic names each version after the release that brought its symbols.
pub fn level_by_version(import: &Import) -> Option<u32> {
    let (_, version) = import.version.as_ref()?;
    if version == "LIBC" && UNASKED_OF_23.contains(&import.name.as_str()) {
        return Some(23);
    }
    Some(match version.strip_prefix("LIBC_")? {
        "N" => 24,
        "O" => 26,
        "OMR1" => 27,
        "P" => 28,
        "Q" => 29,
        "R" => 30,
        "S" => 31,
        "T" => 33,
        "U" => 34,
        "V" => 35,
        number => number.parse().ok()?,
    })
}

/// These were there long before level 24 gave them a version, and a loader that knows no versions finds them.
pub fn predates_its_version(import: &Import) -> bool {
    import.name.starts_with("__aeabi_") || import.name == "__gnu_Unwind_Find_exidx"
}

/// The stubs of the user's NDK for one ABI. A library's are read when it is first asked for.
pub struct Stubs {
    folders: Vec<(u32, PathBuf)>,
    first_levels: HashMap<String, HashMap<String, u32>>,
}

impl Stubs {
    pub fn find(abi: Abi) -> Self {
        Self { folders: ndk::stub_folders(abi), first_levels: HashMap::new() }
    }

    /// It says nothing of what came at this level or before. Nothing, without an NDK.
    pub fn lowest_level(&self) -> Option<u32> {
        self.folders.first().map(|(level, _)| *level)
    }

    pub fn first_level(&mut self, library: &str, symbol: &str) -> Option<u32> {
        let levels = self.first_levels.entry(library.into()).or_insert_with(|| {
            let mut levels = HashMap::new();
            for (level, folder) in self.folders.iter().rev() {
                let bytes = std::fs::read(folder.join(library)).unwrap_or_default();
                let stub = object::File::parse(&*bytes).ok().and_then(|file| Linkage::of(&file).ok());
                levels.extend(stub.unwrap_or_default().exports.into_iter().map(|name| (name, *level)));
            }
            levels
        });
        levels.get(symbol).copied().filter(|&level| Some(level) > self.lowest_level())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_gives_a_level() {
        let level = |name: &str, version: &str| {
            level_by_version(&Import {
                name: name.into(),
                is_weak: false,
                version: Some(("libc.so".into(), version.into())),
            })
        };
        assert_eq!([level("f", "LIBC_P"), level("f", "LIBC_37"), level("stderr", "LIBC")], [28, 37, 23].map(Some));
        assert_eq!([level("f", "LIBC"), level("f", "LIBC_PRIVATE"), level("f", "GLIBC_2.34")], [None; 3]);
    }

    #[test]
    fn only_the_libraries_of_linux_have_numbers() {
        assert!(provider("libc.so.6") == Provider::Linux && provider("libstdc++.so.6") == Provider::Linux);
        assert!(provider("libpython3.13.so") == Provider::Unknown && provider("libfoo.so.1") == Provider::Unknown);
    }
}
