//! The project's files that a compiler may read, found before it runs so that they can be sent along.
//!
//! It takes every branch and every folder. What the compiler says that it read is checked afterwards.

use std::collections::BTreeSet;
use std::fs;
use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::engine::{FilePath, Files};

/// The first group is a name, and without it the directive has a macro in its place.
static DIRECTIVE: LazyLock<Regex> = LazyLock::new(|| {
    let start = r"#[ \t]*(?:include_next|include|import|embed)\b|__has_include(?:_next)?[ \t]*\(|\.inc(?:lude|bin)\b";
    Regex::new(&format!(
        r#"(?m)(?:{start})[ \t]*\\?[<"]([^<>"\\\n]+)|^[ \t]*#[ \t]*include[ \t]+[A-Za-z_]|__has_include\w*\s*\("#
    ))
    .expect("it is valid")
});

/// These files, and all that they may include. Nothing, if that cannot be told.
pub fn closure(roots: Vec<FilePath>, search: &[FilePath], files: &Files) -> Option<BTreeSet<FilePath>> {
    let (mut found, mut pending) = (BTreeSet::new(), roots);
    while let Some(file) = pending.pop() {
        if file.is_absolute() || !files.is_file(&*file) || !found.insert(file.clone()) {
            continue;
        }
        let folders = [search, &[file.parent()]].concat();
        pending.extend(named_in(&fs::read(files.root().join(&file)).ok()?, &folders)?);
    }
    Some(found)
}

/// Each path at which a text's directives could find a file. The assembler looks in the current folder too.
pub fn named_in(text: &[u8], folders: &[FilePath]) -> Option<Vec<FilePath>> {
    let mut paths = Vec::new();
    for directive in DIRECTIVE.captures_iter(text) {
        let name = String::from_utf8_lossy(directive.get(1)?.as_bytes());
        paths.extend(folders.iter().map(|folder| folder.join(&name)).chain([FilePath::new(&name)]));
    }
    Some(paths)
}
