//! The project's files that a compiler may read, for where it cannot be observed. A worker is sent these.
//!
//! It takes every branch and every folder.

use std::collections::BTreeSet;
use std::fs;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{FilePath, Files};

/// Without a `name`, the directive has a macro in its place.
static DIRECTIVE: LazyLock<Regex> = LazyLock::new(|| {
    let start = r"#[ \t]*(?:include_next|include|import|embed)\b|__has_include(?:_next)?[ \t]*\(|\.inc(?:lude|bin)\b";
    let of_macro = r"^[ \t]*#[ \t]*include[ \t]+[A-Za-z_]|(?<test>__has_include\w*\s*\()";
    Regex::new(&format!(r#"(?m)(?:{start})[ \t]*\\?[<"](?<name>[^<>"\\\n]+)|{of_macro}"#)).expect("it is valid")
});

#[derive(Default)]
pub struct Includes {
    pub files: BTreeSet<FilePath>,
    /// Each path at which a directive could find a file, whether or not there is one.
    pub tried: BTreeSet<FilePath>,
    /// Whether one of them tests for a macro's value with `__has_include`. No depfile would show a wrong answer.
    pub tests_macro: bool,
    /// Whether one of them includes a macro's value, which may name a file that is not among them.
    pub may_lack_headers: bool,
}

impl Includes {
    /// Of these files and texts.
    pub fn find(
        mut pending: Vec<FilePath>,
        texts: impl Iterator<Item = Vec<u8>>,
        search: &[FilePath],
        files: &Files,
    ) -> Self {
        let mut found = Self::default();
        for text in texts {
            pending.extend(found.named_in(&text, search));
        }
        while let Some(file) = pending.pop() {
            if file.is_absolute() || !files.is_file(&*file) || !found.files.insert(file.clone()) {
                continue;
            }
            let folders = [search, &[file.parent()]].concat();
            pending.extend(found.named_in(&fs::read(files.root().join(&file)).unwrap_or_default(), &folders));
        }
        found.files.retain(|path| !files.is_output(path));
        found
    }

    /// Each path at which a text's directives could find a file. The assembler looks in the current folder too.
    fn named_in(&mut self, text: &[u8], folders: &[FilePath]) -> Vec<FilePath> {
        let mut paths = Vec::new();
        for directive in DIRECTIVE.captures_iter(text) {
            if let Some(name) = directive.name("name") {
                let name = String::from_utf8_lossy(name.as_bytes());
                paths.extend(folders.iter().map(|folder| folder.join(&name)));
                paths.push(FilePath::new(&name));
            } else if directive.name("test").is_some() {
                self.tests_macro = true;
            } else {
                self.may_lack_headers = true;
            }
        }
        self.tried.extend(paths.iter().cloned());
        paths
    }
}
