//! What decides an action's result. Its digest is the key in the store, and `--explain` compares the same bytes.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::outcome::Blob;
use super::{Action, Caching, Command, Digest, File, FilePath, Work, codec};

/// How many changed things a reason names.
const NAMED: usize = 3;
/// That of the results which keys lead to.
const VERSION: u8 = 2;

/// All but the inputs' contents.
#[derive(Serialize, Deserialize)]
struct Description<'a> {
    version: u8,
    command: Option<Cow<'a, Command>>,
    /// A builtin's identity, or the scope of a command whose result stays on this machine.
    context: Option<Digest>,
    inputs: Vec<Cow<'a, FilePath>>,
    offered: Vec<Cow<'a, FilePath>>,
    outputs: Cow<'a, [FilePath]>,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    inputs: Vec<Blob>,
    /// For a builtin, this program.
    code: Option<Digest>,
}

pub fn describe(action: &Action) -> Vec<u8> {
    let scope = match action.caching {
        Caching::Shared => None,
        Caching::Local { scope } => Some(scope),
    };
    let (command, context) = match &action.work {
        Work::Spawn(command) => (Some(Cow::Borrowed(&**command)), scope),
        Work::Call(builtin) => (None, Some(builtin.identity())),
    };
    codec::encode(&Description {
        version: VERSION,
        command,
        context,
        inputs: names(&action.inputs),
        offered: names(&action.offered),
        outputs: Cow::Borrowed(&action.outputs),
    })
}

fn names(files: &[File]) -> Vec<Cow<'_, FilePath>> {
    files.iter().map(|file| Cow::Borrowed(&file.name)).collect()
}

pub fn complete(description: &[u8], inputs: Vec<Blob>, code: Option<Digest>) -> Vec<u8> {
    let mut key = Vec::with_capacity(description.len() + 48 * (inputs.len() + 1));
    key.extend_from_slice(description);
    codec::append(key, &Contents { inputs, code })
}

/// How two keys differ, in words.
pub fn differences(old: &[u8], new: &[u8]) -> Vec<String> {
    let decode = |key| postcard::from_bytes::<(Description, Contents)>(key).ok();
    let Some((old, old_contents)) = decode(old) else { return Vec::new() };
    let Some((new, new_contents)) = decode(new) else { return Vec::new() };

    let mut reasons = Vec::new();
    if let (Some(old), Some(new)) = (&old.command, &new.command) {
        reasons.extend(command_differences(old, new));
    }
    if old.context != new.context {
        let what =
            if new.command.is_some() { "the variables that choose its device" } else { "the settings that it checks" };
        reasons.push(format!("{what} changed"));
    }
    if old_contents.code != new_contents.code {
        reasons.push("handheld itself changed".into());
    }

    let inputs = |description: &Description| strings(description.inputs.iter().chain(&description.offered));
    reasons.extend(list_change("inputs", &inputs(&old), &inputs(&new)));
    reasons.extend(list_change("outputs", &strings(old.outputs.iter()), &strings(new.outputs.iter())));

    let before: HashMap<_, _> = old.inputs.iter().zip(&old_contents.inputs).collect();
    let after = new.inputs.iter().zip(&new_contents.inputs);
    let edited = after.filter(|(name, blob)| before.get(name).is_some_and(|earlier| earlier != blob));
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
    use crate::engine::Tool;

    fn compile(args: &[&str], source: &str) -> Action {
        let command = Command::new(&Tool::among_inputs("cc")).args(args.iter().copied());
        Action::new("compile".into(), vec![File::source(&FilePath::new(source))], &["main.o"], command.into())
    }

    fn key_of(action: &Action, contents: &str) -> Vec<u8> {
        complete(&describe(action), vec![Blob::of_bytes(contents.as_bytes())], None)
    }

    #[test]
    fn only_a_local_scope_joins_the_key() {
        let key_with = |caching| key_of(&Action { caching, ..compile(&[], "main.c") }, "");
        let shared = key_with(Caching::Shared);
        let phone = key_with(Caching::Local { scope: Digest::of_bytes(b"phone") });
        let tablet = key_with(Caching::Local { scope: Digest::of_bytes(b"tablet") });

        assert_eq!(postcard::from_bytes::<Description>(&shared).unwrap().context, None);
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
