//! The shell script that a worker runs around a command, and what it leaves behind.
//!
//! It holds the worker's tools to ours, gives the command the surroundings that it would have here, and copies what is
//! wanted to numbered files, so that a result has no say in where anything goes.

use std::fmt::Write;

use crate::engine::shell::{joined, quoted};
use crate::engine::{Arg, Command, Digest, Dir, FilePath, fixed_environment};

pub const SCRIPT: &str = "script";
/// In the format of `sha256sum`.
pub const TOOLS: &str = "tools";
/// The folders of the inputs.
pub const SCRATCH: &str = "in/scratch";
pub const PROJECT: &str = "in/project";
pub const STATUS: &str = "status";
pub const STDOUT: &str = "stdout";
pub const STDERR: &str = "stderr";
/// What `sha256sum` says of a file that is not there.
const LACKS: &str = ": FAILED open or read";

/// Where the worker is to find things.
pub struct Layout<'a> {
    /// Leads from `SCRATCH` or `PROJECT` to the folder itself, deep enough for inputs above it.
    pub depth: &'a str,
    pub wanted: &'a [FilePath],
    /// Those that must be there even if they are empty, in the scratch folder and in the project.
    pub folders: [&'a [FilePath]; 2],
    /// This machine's folders that the command names, each with the digest of the names in it.
    pub searched: &'a [(String, Digest)],
    /// Parts of the tool that this machine lacks, and so must the worker.
    pub absent: &'a [String],
}

fn word(arg: &Arg) -> String {
    match arg {
        Arg::Text(text) => joined([text]),
        Arg::Scratch(before, after) => format!("{}\"$way\"{}", quoted(before), quoted(after)),
        Arg::Joined(parts) if parts.is_empty() => joined([""]),
        Arg::Joined(parts) => parts.iter().map(word).collect(),
    }
}

pub fn write(command: &Command, layout: &Layout) -> String {
    let Layout { depth, wanted, folders, searched, absent } = layout;
    let (folder, way, shown) = match command.dir {
        Dir::Project => ("$project", "$scratch", "/proc/self/cwd"),
        Dir::Tree => ("$scratch", "$scratch", "$scratch"),
        Dir::Scratch => ("$scratch", ".", "/proc/self/cwd"),
    };
    let fixed =
        fixed_environment(&command.tool.search).map(|(name, value)| format!("{name}={}", value.to_string_lossy()));
    let own = command.env.iter().map(|(name, value)| format!("{}={}", quoted(name), word(value)));
    let own = own.collect::<Vec<_>>().join(" ");
    let limit = command.timeout.map(|limit| format!("timeout -s KILL {:.3}", limit.as_secs_f64())).unwrap_or_default();
    let path = &command.tool.path;
    let program =
        format!("{}{}", if path.is_absolute() { "" } else { "\"$scratch\"/" }, quoted(&path.to_string_lossy()));
    let args = command.args.iter().map(word).collect::<Vec<_>>().join(" ");
    let paths = |paths: &mut dyn Iterator<Item = &FilePath>| joined(paths.map(|path| format!("./{path}")));
    let [in_scratch, in_project] = folders.map(|folders| paths(&mut folders.iter()));
    let depfiles = paths(&mut command.depfiles.iter().map(|depfile| &depfile.name));
    let compare = |(folder, digest): &(String, Digest)| {
        let (folder, lacks) = (quoted(folder), quoted(&format!("{folder}{LACKS}")));
        format!("[ \"$(LC_ALL=C ls -A {folder} | sha256sum)\" = '{digest}  -' ] || echo {lacks} >> {STATUS}\n")
    };
    let searched: String = searched.iter().map(compare).collect();
    let (fixed, absent) = (joined(fixed), joined(*absent));

    let mut script = format!(
        r#"top=$(pwd -P); scratch=$top/own/scratch/{depth}; project=$top/own/project/{depth}; way={way}
for file in {absent}; do [ ! -f "$file" ] || echo "$file: FAILED"; done > {STATUS}
[ ! -s {TOOLS} ] || LC_ALL=C sha256sum --check --quiet {TOOLS} >> {STATUS} 2> /dev/null
{searched}[ ! -s {STATUS} ] || exit 0
set -e
mkdir -p in own/tmp "$scratch" "$project"
cp -RL in/. own
chmod -R u+w own
find own -type f -exec touch -d "@$(($(date +%s) - 1))" {{}} +
cd "$scratch"; mkdir -p . {in_scratch}; cd "$project"; mkdir -p . {in_project}; cd "{folder}"
# `env` would give anything else to a shell.
case $(head -c 2 {program}) in '#!' | ?E) code=0 ;; *) code=126 ;; esac
[ $code != 0 ] || {limit} env -i {fixed} TMPDIR="$top/own/tmp" PWD="{shown}" {own} \
    {program} {args} < /dev/null > "$top/{STDOUT}" 2> "$top/{STDERR}" || code=$?
cd "$scratch"
"#
    );
    for (index, name) in wanted.iter().enumerate() {
        let _ = writeln!(script, r#"[ ! -f {0} ] || cp -L {0} "$top/{index}""#, quoted(&format!("./{name}")));
    }
    script
        + &format!(
            r#"{{
    echo "exit $code"; echo "$top"
    cat /dev/null {depfiles} 2> /dev/null | tr ' ' '\n' | sort -u | while read -r file; do
        case $file in "$top"/*) ;; /*) [ ! -f "$file" ] || echo "$file" ;; esac
    done | xargs -r -d '\n' sha256sum
}} > "$top/{STATUS}"
"#
        )
}

pub enum Status {
    Lacks(Vec<String>),
    Differs(String),
    Ran {
        code: i32,
        /// The worker's path to `SCRATCH`'s copy, and to the folder that holds that and the temporary files.
        scratch: String,
        own: String,
        /// The worker's own files that the depfiles name.
        read: Vec<(String, Digest)>,
    },
}

impl Status {
    pub fn read(text: &str, depth: &str) -> Option<Self> {
        let mut lines = text.lines();
        if let Some(code) = text.lines().next()?.strip_prefix("exit ") {
            let own = format!("{}/own", lines.nth(1)?);
            let file =
                |line: &str| line.split_once("  ").and_then(|(hex, path)| Some((path.into(), Digest::from_hex(hex)?)));
            let (code, read) = (code.parse().ok()?, lines.map(file).collect::<Option<_>>()?);
            return Some(Self::Ran { code, scratch: format!("{own}/scratch/{depth}"), own, read });
        }
        let lacking: Vec<_> = text.lines().filter_map(|line| line.strip_suffix(LACKS)).map(String::from).collect();
        match lacking.is_empty() {
            true => lines.find_map(|line| line.strip_suffix(": FAILED")).map(|path| Self::Differs(path.into())),
            false => Some(Self::Lacks(lacking)),
        }
    }
}
