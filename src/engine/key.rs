//! What decides an action's result. Its digest is the key in the store, and `--explain` compares the same bytes.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde::Deserialize;

use super::codec::{self, Bytes};
use super::outcome::Blob;
use super::{Action, Caching, Command, Digest, Work};

/// How many changed things a reason names.
const NAMED: usize = 3;
/// That of the results which keys lead to.
const VERSION: u8 = 2;

/// What `of` writes.
#[derive(PartialEq, Deserialize)]
struct Key<'a> {
    version: u8,
    command: Option<&'a [u8]>,
    /// A builtin's identity, or the scope of a command whose result stays on this machine.
    context: Option<Digest>,
    /// For a builtin, this program.
    code: Option<Digest>,
    outputs: Vec<&'a str>,
    inputs: Vec<(&'a str, Blob)>,
}

/// The parts of a key that say what an action does with its files.
pub fn work_of(action: &Action) -> (Option<&[u8]>, Option<Digest>) {
    match (&action.work, action.caching) {
        (Work::Spawn(packed), Caching::Shared) => (Some(&packed.bytes), None),
        (Work::Spawn(packed), Caching::Local { scope }) => (Some(&packed.bytes), Some(scope)),
        (Work::Call(builtin), _) => (None, Some(builtin.identity())),
    }
}

/// `contents` are those of its inputs.
pub fn of(action: &Action, contents: impl Iterator<Item = Blob>, code: Option<Digest>) -> Vec<u8> {
    let (command, context) = work_of(action);
    let mut key = Vec::with_capacity(command.map_or(0, <[u8]>::len) + 128 * (action.inputs.len() + 1));
    key = codec::append(key, &(VERSION, command.map(Bytes), context, code, &action.outputs, action.inputs.len()));
    for (input, blob) in action.inputs.iter().zip(contents) {
        key = codec::append(key, &(&input.name, blob));
    }
    key
}

/// Whether two keys are the same but for the contents of inputs in one folder.
pub fn differ_only_in(folder: &str, old: &[u8], new: &[u8]) -> bool {
    let without_those = |key| {
        let mut key = postcard::from_bytes::<Key>(key).ok()?;
        let blank = Blob::of_bytes(&[]);
        for (name, blob) in &mut key.inputs {
            if Path::new(name).starts_with(folder) {
                *blob = blank;
            }
        }
        Some(key)
    };
    without_those(old).is_some_and(|old| Some(old) == without_those(new))
}

/// How two keys differ, in words.
pub fn differences(old: &[u8], new: &[u8]) -> Vec<String> {
    let (Ok(old), Ok(new)) = (postcard::from_bytes::<Key>(old), postcard::from_bytes::<Key>(new)) else {
        return Vec::new();
    };

    let mut reasons = Vec::new();
    let command_of = |key: &Key| postcard::from_bytes::<Command>(key.command?).ok();
    if let (Some(old), Some(new)) = (command_of(&old), command_of(&new)) {
        reasons.extend(command_differences(&old, &new));
    }
    if old.context != new.context {
        let what =
            if new.command.is_some() { "the variables that choose its device" } else { "the settings that it checks" };
        reasons.push(format!("{what} changed"));
    }
    if old.code != new.code {
        reasons.push("handheld itself changed".into());
    }

    let inputs = |key: &Key| strings(key.inputs.iter().map(|(name, _)| name));
    reasons.extend(list_change("inputs", &inputs(&old), &inputs(&new)));
    reasons.extend(list_change("outputs", &strings(&old.outputs), &strings(&new.outputs)));

    let before: HashMap<_, _> = old.inputs.iter().copied().collect();
    let edited = new.inputs.iter().filter(|(name, blob)| before.get(name).is_some_and(|earlier| earlier != blob));
    if let Some(names) = some_of(edited.map(|(name, _)| name.to_string())) {
        reasons.push(format!("{names} changed"));
    }
    reasons
}

fn command_differences(old: &Command, new: &Command) -> Vec<String> {
    let mut reasons = Vec::new();
    if old.tool.identity != new.tool.identity {
        if old.tool.name == new.tool.name {
            reasons.push(format!("the tool {}, or a file that it relies on, changed", new.tool.name));
        } else {
            reasons.push(format!("the tool is {} and no longer {}", new.tool.name, old.tool.name));
        }
    }

    let env = |command: &Command| strings(command.env.iter().map(|(name, value)| format!("{name}={value}")));
    reasons.extend(list_change("arguments", &strings(&old.args), &strings(&new.args)));
    reasons.extend(list_change("environment", &env(old), &env(new)));

    if old.timeout != new.timeout {
        reasons.push("the time limit changed".into());
    }
    reasons
}

fn strings(items: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    items.into_iter().map(|item| item.to_string()).collect()
}

fn list_change(what: &str, old: &[String], new: &[String]) -> Option<String> {
    let only_in = |list: &[String], other: &[String]| {
        let other: HashSet<_> = other.iter().collect();
        some_of(list.iter().filter(|item| !other.contains(item)).cloned())
    };
    match (only_in(new, old), only_in(old, new)) {
        (Some(added), Some(removed)) => Some(format!("its {what} gained {added} and lost {removed}")),
        (Some(added), None) => Some(format!("its {what} gained {added}")),
        (None, Some(removed)) => Some(format!("its {what} lost {removed}")),
        (None, None) if old != new => Some(format!("the order of its {what} changed")),
        (None, None) => None,
    }
}

/// "a, b, c and 4 more"; nothing for none.
pub fn some_of(mut items: impl Iterator<Item = String>) -> Option<String> {
    let named: Vec<_> = items.by_ref().take(NAMED).collect();
    if named.is_empty() {
        return None;
    }
    match items.count() {
        0 => Some(named.join(", ")),
        more => Some(format!("{} and {more} more", named.join(", "))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::{File, FilePath, Tool};

    fn compile(args: &[&str], source: &str) -> Action {
        let command = Command::new(&Tool::among_inputs("cc")).args(args.iter().copied());
        Action::new("compile".into(), vec![File::source(&FilePath::new(source))], &["main.o"], command.into())
    }

    fn key_of(action: &Action, contents: &str) -> Vec<u8> {
        of(action, [Blob::of_bytes(contents.as_bytes())].into_iter(), None)
    }

    #[test]
    fn only_a_local_scope_joins_the_key() {
        let key_with = |caching| key_of(&Action { caching, ..compile(&[], "main.c") }, "");
        let shared = key_with(Caching::Shared);
        let phone = key_with(Caching::Local { scope: Digest::of_bytes(b"phone") });
        let tablet = key_with(Caching::Local { scope: Digest::of_bytes(b"tablet") });

        assert_eq!(postcard::from_bytes::<Key>(&shared).unwrap().context, None);
        assert_ne!(phone, shared);
        assert_eq!(differences(&phone, &tablet), ["the variables that choose its device changed"]);
    }

    #[test]
    fn differences_name_what_changed() {
        let old = key_of(&compile(&["-g", "-O1"], "main.c"), "old");
        let against = |args, source, contents| differences(&old, &key_of(&compile(args, source), contents));

        assert!(against(&["-g", "-O1"], "main.c", "old").is_empty());
        assert_eq!(against(&["-O1", "-g"], "main.c", "old"), ["the order of its arguments changed"]);
        assert_eq!(against(&["-g", "-O1"], "new.c", "new"), ["its inputs gained new.c and lost main.c"]);
        assert_eq!(against(&["-g"], "main.c", "new"), ["its arguments lost -O1", "main.c changed"]);
        assert!(differences(b"damaged", &old).is_empty());
    }

    #[test]
    fn a_long_list_is_cut_short() {
        let first = |count| some_of((1..=count).map(|number: u8| number.to_string()));
        assert_eq!(first(0), None);
        assert_eq!(first(3).unwrap(), "1, 2, 3");
        assert_eq!(first(5).unwrap(), "1, 2, 3 and 2 more");
    }
}
