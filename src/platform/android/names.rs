//! Reads `names.kdl`, and writes it as the table that the layer looks imports up in.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use serde::Deserialize;

use super::system::PUBLIC;
use crate::model::{Arch, Named, table};

/// One node of the file.
#[derive(Deserialize)]
struct Group {
    #[serde(rename = "#0")]
    words: String,
    since: Option<u32>,
    only: Option<String>,
    drivers: Option<bool>,
}

#[derive(Deserialize)]
struct Groups {
    forward: Vec<Group>,
    translate: Vec<Group>,
    runtime: Vec<Group>,
    uncovered: Vec<Group>,
}

static GROUPS: LazyLock<Groups> = LazyLock::new(|| table(include_str!("names.kdl")));

enum Target {
    /// A name that is looked up as the program runs.
    Forwarded(&'static str),
    /// One that is linked into the layer.
    Linked(String),
    Nothing,
}

struct Name {
    name: &'static str,
    target: Target,
    group: &'static Group,
}

fn names(arch: Arch) -> Vec<Name> {
    type TargetOf = fn(&'static str) -> Target;
    let kinds: [(&'static [Group], TargetOf); 4] = [
        (&GROUPS.forward, Target::Forwarded),
        (&GROUPS.translate, |name| Target::Linked(format!("bionic_{name}"))),
        (&GROUPS.runtime, |name| Target::Linked(name.into())),
        (&GROUPS.uncovered, |_| Target::Nothing),
    ];

    let mut names = Vec::new();
    for (groups, target_of) in kinds {
        for group in groups.iter().filter(|group| group.only.as_deref().is_none_or(|only| only == arch.name())) {
            for word in group.words.split_whitespace() {
                let (name, other) = word.split_once('=').unwrap_or((word, word));
                names.push(Name { name, target: target_of(other), group });
            }
        }
    }
    names
}

/// The text of `names.inc`.
pub fn as_c(arch: Arch) -> String {
    let mut linked = BTreeSet::new();
    let mut rows = BTreeMap::new();
    for Name { name, target, group } in names(arch) {
        let (treatment, target) = match target {
            Target::Forwarded(other) => ("FORWARDED", format!("\"{other}\"")),
            Target::Linked(symbol) => {
                linked.insert(format!("extern char at_{symbol}[] __asm__(\"{symbol}\");\n"));
                ("TRANSLATED", format!("at_{symbol}"))
            }
            Target::Nothing => ("UNCOVERED", "NULL".into()),
        };
        let (level, is_for_drivers) = (group.since.unwrap_or(0), group.drivers.unwrap_or(false));
        rows.insert(name, format!("{{\"{name}\", {treatment}, {level}, {is_for_drivers}, {target}}},\n"));
    }

    let libraries: String = PUBLIC.iter().map(|(name, level)| format!("{{\"{name}\", {level}}},\n")).collect();
    format!(
        "{}static const struct name names[] = {{\n{}}};\nstatic const struct system_library system_libraries[] = {{\n{libraries}}};\n",
        String::from_iter(linked),
        String::from_iter(rows.into_values())
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_has_one_treatment() {
        for arch in [Arch::Armv7, Arch::Arm64] {
            let mut seen = BTreeSet::new();
            let twice: Vec<_> = names(arch).iter().map(|name| name.name).filter(|name| !seen.insert(*name)).collect();
            assert_eq!(twice, [""; 0]);
        }
    }

    #[test]
    fn the_table_has_only_the_names_of_its_architecture() {
        let (for_32, for_64) = (as_c(Arch::Armv7), as_c(Arch::Arm64));
        assert!(for_32.contains("\"__aeabi_memcpy\"") && !for_64.contains("__aeabi"));
        assert!(for_64.contains(r#"{"lstat", FORWARDED, 0, false, "lstat64"}"#));
        assert!(for_64.contains(r#"{"fopen64", TRANSLATED, 24, false, at_bionic_fopen}"#));
    }
}
