//! Reads the make rules in which compilers, assemblers and linkers list the files that they read.

/// The prerequisites of every rule in `text`.
pub fn prerequisites(text: &str) -> Vec<String> {
    let mut found = Vec::new();
    for rule in text.replace("\\\r\n", " ").replace("\\\n", " ").lines() {
        if let Some((_targets, list)) = rule.split_once(": ") {
            found.extend(words(list));
        }
    }
    found
}

/// Each line as one path. GNU's linker writes them so, and does not escape their spaces.
pub fn lines(text: &str) -> impl Iterator<Item = String> {
    text.lines().map(|line| line.trim_end_matches('\\').trim().into())
}

fn words(list: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut characters = list.chars().peekable();
    while let Some(character) = characters.next() {
        let escaped = match character {
            '\\' => characters.next_if(|next| matches!(next, ' ' | '\t' | '#')),
            '$' => characters.next_if_eq(&'$'),
            ' ' | '\t' => {
                words.push(String::new());
                continue;
            }
            _ => None,
        };
        words.last_mut().expect("it starts with a word").push(escaped.unwrap_or(character));
    }
    words.retain(|word| !word.is_empty());
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_continued_lines_are_undone() {
        let text = "/tmp/a\\ b/x.o: main.c \\\n a\\ b+\\#$$.h \\\r\n c:d.h\n\nmain.c:\n";
        assert_eq!(prerequisites(text), ["main.c", "a b+#$.h", "c:d.h"]);
    }
}
