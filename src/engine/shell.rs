//! Commands as a shell reads them.

use std::ffi::OsStr;
use std::path::Path;
use std::process;

use super::Command;
use super::process::ROOT_DESCRIPTOR;

/// A word has quotes only if it needs them: `$CFLAGS` in a script would not take them off.
pub fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "+,-./:=@_%".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

pub fn joined(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let word = |word: &str| if word.is_empty() { "''".into() } else { quoted(word) };
    words.into_iter().map(|each| word(each.as_ref())).collect::<Vec<_>>().join(" ")
}

/// For a report, so with no path of this machine's own making.
pub fn outline(command: &Command) -> String {
    let env = command.env.iter().map(|(name, value)| format!("{name}={} ", quoted(&value.to_string())));
    let args = command.args.iter().map(ToString::to_string);
    env.collect::<String>() + &joined([command.tool.name.to_string()].into_iter().chain(args))
}

/// A line that does the same. Variables that start as one of `inherited` may hold secrets, so it only refers to them.
/// `root` is the folder that it finds as `ROOT`, if any.
pub(super) fn pasteable(process: &process::Command, inherited: &[String], root: Option<&Path>) -> String {
    let text = |word: &OsStr| word.to_string_lossy().into_owned();
    let folder = process.get_current_dir().map(|folder| text(folder.as_os_str())).unwrap_or_default();
    let words = joined([process.get_program()].into_iter().chain(process.get_args()).map(text));

    let mut variables = String::new();
    for (name, value) in process.get_envs() {
        let name = text(name);
        let is_inherited = inherited.iter().any(|start| name.starts_with(start)) && quoted(&name) == name;
        if is_inherited && std::env::var_os(&name).as_deref() == value {
            variables += &format!("{name}=\"${name}\"");
        } else {
            variables += &quoted(&format!("{name}={}", text(value.unwrap_or_default())));
        }
        variables.push(' ');
    }

    let mut line = format!("cd {} && env -i {variables}{words} < /dev/null", quoted(&folder));
    if let Some(root) = root {
        line += &format!(" {ROOT_DESCRIPTOR}< {}", quoted(&text(root.as_os_str())));
    }

    // Newlines and `#` occur only between quotes, where they can be spelled differently. That keeps the command on one
    // line, with nothing in it that a CI system would take for an instruction.
    let newline = if line.contains('\n') { r"n=$(printf '\n.'); n=${n%.}; " } else { "" };
    format!("({newline}{})", line.replace('\n', r#"'"$n"'"#).replace('#', "#''"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_words_that_need_quotes_get_them() {
        assert_eq!(joined(["cc", "-DX=1", "a b", "", "$HOME", "it's"]), r"cc -DX=1 'a b' '' '$HOME' 'it'\''s'");
    }

    #[test]
    fn a_pasteable_command_is_one_line() {
        let mut process = process::Command::new("echo");
        process.current_dir("/a b").env("NAME", "#1").arg("x\ny");
        let expected = r#"(n=$(printf '\n.'); n=${n%.}; cd '/a b' && env -i 'NAME=#''1' echo 'x'"$n"'y' < /dev/null)"#;
        assert_eq!(pasteable(&process, &[], None), expected);
    }
}
