//! Files in the forms that phones take, made without their vendors' kits.

use crate::project::{Project, Report};

pub const PLAIN: &str = "int one(void) { return 1; }";
const LIBC: &str = "LIBC { global: malloc; puts; sigfillset64; }; LIBC_N { global: getifaddrs; __aeabi_memcpy; };
    LIBC_P { global: aligned_alloc; getrandom; };";

pub fn empty() -> Project {
    let project = Project::sharing_cache("");
    project.sh("rm mobile.kdl");
    project
}

impl Project {
    /// Links C against a stub of bionic, as the NDK does. A `--target` among the flags chooses another ABI.
    pub fn android(&self, path: &str, source: &str, flags: &str) -> &Self {
        let names = LIBC.split_whitespace().filter_map(|word| word.strip_suffix(';')).filter(|name| *name != "}");
        self.write("stub.c", names.map(|name| format!("void {name}(void) {{}}\n")).collect::<String>());
        self.write("stub.map", LIBC).write("android.c", source).write(path, "");
        let target =
            flags.split(' ').find(|flag| flag.starts_with("--target")).unwrap_or("--target=aarch64-linux-android24");
        let clang = format!(
            "clang {target} -fuse-ld=lld -nostdlib -fPIC -O1 -w -Wno-implicit-function-declaration -fno-builtin -Wl,-z,max-page-size=16384,-z,common-page-size=16384,--hash-style=both"
        );
        let soname = path.rsplit('/').next().unwrap();
        let kind = if flags.contains("-pie") { String::new() } else { format!("-shared -Wl,-soname,{soname}") };
        self.sh(&format!(
            "{clang} -shared stub.c -Wl,-soname,libc.so,--version-script=stub.map -o stub.so && \
             {clang} {kind} android.c {flags} stub.so -o {path}"
        ));
        self
    }

    /// Makes a Mach-O object, or with `-dynamiclib` or `-e` a linked file. Assembly starts with a dot.
    pub fn apple(&self, path: &str, source: &str, target: &str, flags: &str) -> &Self {
        let file = if source.starts_with('.') { "apple.s" } else { "apple.c" };
        self.write(file, source).write(path, "");
        let link = if flags.is_empty() {
            "-c"
        } else {
            "-nostdlib -fuse-ld=lld -mlinker-version=600 -Wl,-undefined,dynamic_lookup"
        };
        self.sh(&format!("clang --target={target} -nostdlibinc -O1 -w -Wno-implicit-function-declaration {link} {flags} {file} -o {path}"));
        self
    }

    /// Writes a property list, given the XML inside its dictionary.
    pub fn plist(&self, path: &str, entries: &str) -> &Self {
        self.write(
            path,
            format!("\u{feff}<?xml version=\"1.0\"?>\r\n<plist version=\"1.0\"><dict>{entries}</dict></plist>"),
        )
    }

    /// Gives the findings' severities and codes, like "error os-too-old, note not-enforced".
    pub fn codes(&self, args: &str) -> String {
        let output = self.command(&format!("inspect {args} --json")).output().unwrap();
        let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        let findings = report["findings"].as_array().unwrap();
        assert_eq!(output.status.success(), findings.iter().all(|finding| finding["severity"] != "error"));
        let words =
            |finding: &serde_json::Value| format!("{} {}", finding["severity"], finding["code"]).replace('"', "");
        findings.iter().map(words).collect::<Vec<_>>().join(", ")
    }

    pub fn first_finding(&self, args: &str, exit: i32) -> Report {
        self.json(&format!("inspect {args}"), exit).list("findings").remove(0)
    }
}
