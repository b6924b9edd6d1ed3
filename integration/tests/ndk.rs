//! A stand-in for an NDK, and libraries for Android that are made with it.

use std::process::Command;
use std::sync::LazyLock;

use crate::project::{CHECKOUT, KEPT, Project};

/// Each ABI, and the compiler for it.
pub const ABIS: [(&str, &str); 2] =
    [("arm64-v8a", "aarch64-linux-android30-clang"), ("armeabi-v7a", "armv7a-linux-androideabi30-clang")];
/// Devices "v8" and "v7", on which every function of the layer's exists.
pub const RECENT: &str = r#"
    device "v8" extends="pixel-8" { os "android" "15"; memory-limit "64MiB"; }
    device "v7" extends="nexus-5" { os "android" "15"; memory-limit "64MiB"; }
"#;

pub static NDK: LazyLock<String> = LazyLock::new(|| {
    let folder = format!("{KEPT}/ndk");
    let script = format!("{CHECKOUT}/integration/android/ndk.sh");
    assert!(Command::new(script).arg(&folder).status().unwrap().success());
    folder
});

pub fn fixture(name: &str) -> String {
    format!("{CHECKOUT}/integration/android/{name}")
}

/// Target "sdk", of finished files.
pub fn shipped(devices: &str, output: &str, body: &str) -> Project {
    Project::sharing_cache(&format!(
        "{devices}\ntarget \"sdk\" toolchain=\"external\" platform=\"android\" {{\noutput {output}\n{body}\n}}\n"
    ))
}

/// A run for each name, in which `driver` gives that name to `sdk_play` in cases.c.
pub fn cases(devices: &str, driver: &str, names: &str) -> Project {
    let run = |name| {
        format!("run \"{name}\" {{ driver \"{}\"; args \"{name}\"; expect stdout=\"gave 0\"; }}\n", fixture(driver))
    };
    let project = shipped(devices, r#""sdk.aar""#, &names.split(' ').map(run).collect::<String>());
    project.jni("libsdk.so", &format!("'{}' -O1 -fno-optimize-sibling-calls", fixture("cases.c"))).aar();
    project
}

impl Project {
    pub fn with_ndk(mut self) -> Self {
        self.env.push(("ANDROID_NDK_HOME", (&*NDK).into()));
        self
    }

    pub fn ndk_cc(&self, compiler: &str, args: &str) -> &Self {
        self.sh(&format!(
            "'{}'/toolchains/llvm/prebuilt/linux-x86_64/bin/{compiler} -Wno-implicit-function-declaration {args}",
            *NDK
        ));
        self
    }

    /// Makes a library for each ABI, in `jni/`.
    pub fn jni(&self, name: &str, args: &str) -> &Self {
        for (abi, compiler) in ABIS {
            self.sh(&format!("mkdir -p jni/{abi}"));
            let flags = format!("-shared -fPIC -funwind-tables -Wl,-soname,{name},-z,max-page-size=16384 -L jni/{abi}");
            self.ndk_cc(compiler, &format!("{flags} {args} -o jni/{abi}/{name}"));
        }
        self
    }

    pub fn aar(&self) -> &Self {
        self.sh("rm -f sdk.aar && zip -qr sdk.aar jni $(ls -d assets classes.jar prefab 2> /dev/null)");
        self
    }
}
