//! The user's Android NDK, if there is one. It has compilers, and stubs that say which API level brought each symbol.

use std::fs;
use std::path::{Path, PathBuf};

use crate::model::{Abi, Arch, Version};

const NDK_VARIABLES: [&str; 4] = ["ANDROID_NDK_HOME", "ANDROID_NDK_ROOT", "ANDROID_NDK", "ANDROID_NDK_LATEST_HOME"];
const SDK_VARIABLES: [&str; 2] = ["ANDROID_HOME", "ANDROID_SDK_ROOT"];

/// What tells handheld, and a build such as Gradle's, where the kits for Android and Java are.
pub fn configuration() -> Vec<(&'static str, String)> {
    let names = NDK_VARIABLES.into_iter().chain(SDK_VARIABLES).chain(["JAVA_HOME", "GRADLE_USER_HOME"]);
    names.filter_map(|name| Some((name, std::env::var(name).ok()?))).collect()
}

fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

fn own_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// Those that a variable names, and then an SDK's from the newest.
fn candidates() -> Vec<PathBuf> {
    let mut roots: Vec<_> = NDK_VARIABLES.into_iter().filter_map(std::env::var_os).map(PathBuf::from).collect();
    for sdk in SDK_VARIABLES.into_iter().filter_map(std::env::var_os) {
        let mut installed = children(&Path::new(&sdk).join("ndk"));
        installed.sort_by_key(|path| std::cmp::Reverse(Version::parse(own_name(path))));
        roots.extend(installed);
    }
    roots
}

/// The folders that hold `bin` and `sysroot`.
fn toolchains() -> Vec<PathBuf> {
    candidates().iter().flat_map(|root| children(&root.join("toolchains/llvm/prebuilt"))).collect()
}

fn library_folder(abi: Abi) -> PathBuf {
    Path::new("sysroot/usr/lib").join(match abi {
        Abi::Arm64 => "aarch64-linux-android",
        Abi::Armv7 | Abi::Armv5 => "arm-linux-androideabi",
        Abi::X86 => "i686-linux-android",
        Abi::X86_64 => "x86_64-linux-android",
        Abi::Riscv64 => "riscv64-linux-android",
    })
}

/// Where each NDK would have a program.
pub fn programs(name: &str) -> Vec<String> {
    toolchains().iter().map(|folder| folder.join("bin").join(name).to_string_lossy().into()).collect()
}

pub fn cxx_runtime(abi: Abi) -> Option<PathBuf> {
    Some(toolchains().first()?.join(library_folder(abi)).join("libc++_shared.so"))
}

/// For the highest level that both a device and the NDK have.
pub fn triple(arch: Arch, level: u32) -> String {
    let levels = stub_folders(Abi::default_for(arch)[0]).into_iter().map(|(own, _)| own);
    let level = levels.filter(|&own| own <= level).max().unwrap_or(level);
    match arch {
        Arch::Armv7 => format!("armv7a-linux-androideabi{level}"),
        Arch::Arm64 => format!("aarch64-linux-android{level}"),
        Arch::X86_64 => format!("x86_64-linux-android{level}"),
    }
}

/// The folder of stubs for each API level, from the lowest. There are none without an NDK.
pub fn stub_folders(abi: Abi) -> Vec<(u32, PathBuf)> {
    for toolchain in toolchains() {
        let folders = children(&toolchain.join(library_folder(abi))).into_iter();
        let mut levels: Vec<_> = folders.filter_map(|path| Some((own_name(&path).parse().ok()?, path))).collect();
        if !levels.is_empty() {
            levels.sort();
            return levels;
        }
    }
    Vec::new()
}
