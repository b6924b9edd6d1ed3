//! CMake's regular expressions, in the syntax of ours.

/// In CMake's, a backslash makes any character plain, but not between brackets; braces are plain; and `.` matches a newline.
pub fn from_cmake(pattern: &str) -> String {
    let plain = |character: char| regex::escape(&character.to_string());
    let mut ours = String::from("(?s)");
    let mut rest = pattern.chars().peekable();
    while let Some(character) = rest.next() {
        match character {
            '\\' => ours += &plain(rest.next().unwrap_or('\\')),
            '{' | '}' => ours += &plain(character),
            '[' => {
                ours.push('[');
                ours.extend(rest.next_if_eq(&'^'));
                // A bracket or a dash at the start is a member.
                ours.extend(rest.next_if(|&next| next == ']' || next == '-').map(plain));
                while let Some(member) = rest.next_if(|&next| next != ']') {
                    if member == '-' && rest.peek() != Some(&']') {
                        ours.push('-');
                    } else {
                        ours += &plain(member);
                    }
                }
                ours.extend(rest.next());
            }
            _ => ours.push(character),
        }
    }
    ours
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_what_it_does_in_cmake() {
        for (pattern, matched, unmatched) in [
            ("all [0-9]+ good", "all 12 good", "all x good"),
            (r"\d{2}", "d{2}", "12"),
            ("^a.*b$", "a\nb", "a\nb\nc"),
            (r"\[  SKIPPED \]", "[  SKIPPED ]", "S"),
            (r"^[]\[a-c-]+$", r"]\[b-", "d"),
            ("[^&]&&(x|y)", "a&&y", "&&&y"),
        ] {
            let ours = regex::Regex::new(&from_cmake(pattern)).unwrap();
            assert!(ours.is_match(matched) && !ours.is_match(unmatched), "{pattern}");
        }
    }
}
