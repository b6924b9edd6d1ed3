//! A first look at a manifest's text, before the KDL parser's.
//!
//! The parser recurses on nesting, on stray characters and inside comments, takes exponential time on nested `/-{`,
//! and explains a missing pair of quotes badly. So this bounds what it will see, blanks the comments, and puts a
//! stand-in where a value lacks its quotes. No byte moves, so the parser's spans hold for the original.

use std::ops::Range;

use crate::model::{Findings, mistake};

const DEEPEST: usize = 16;
const DEEPEST_COMMENTED: usize = 3;

pub type Flaw = (Range<usize>, Findings);

#[derive(Default)]
pub struct Scan {
    /// The text without its comments.
    pub plain: Vec<u8>,
    /// Bare words that KDL 2 refuses, in order.
    pub bare: Vec<Range<usize>>,
    /// From each `{` to its `}`, but for blocks that are commented out.
    pub blocks: Vec<Range<usize>>,
    /// Mistakes that do not stop the reading.
    pub flaws: Vec<Flaw>,
    /// The first `"…"` that spans lines. KDL 1 allows it; otherwise it is the likely cause of what goes wrong after.
    pub long_string: Option<Range<usize>>,
}

/// What was read last, spaces and comments aside.
#[derive(Clone, Copy, PartialEq)]
enum Last {
    /// The start of a file or block, or the end of a node.
    Boundary,
    NodeName,
    /// It may yet turn out to be a property's name.
    Argument,
    Equals,
    PropertyValue,
    Block,
}

struct OpenBrace {
    at: usize,
    is_commented: bool,
}

/// A mark that belongs to whatever is read next.
#[derive(Clone, Copy, PartialEq)]
enum Prefix {
    /// `/-`, which comments it out.
    Slashdash,
    /// A `(unit)`.
    Annotation,
}

impl Scan {
    /// The text with a quoted stand-in for each bare word.
    pub fn mended(&self) -> Vec<u8> {
        let mut text = self.plain.clone();
        for word in &self.bare {
            text[word.clone()].fill(b'x');
            text[word.start] = b'"';
            text[word.end - 1] = b'"';
        }
        text
    }

    pub fn unclosed_string(&self) -> Option<Flaw> {
        let problem = mistake("this string is not closed on its line", "add the closing `\"`");
        Some((self.long_string.clone()?, problem))
    }

    pub fn of(text: &str) -> Result<Self, Flaw> {
        let mut scan = Self { plain: text.into(), ..Self::default() };
        match scan.tokens(text) {
            Ok(()) => Ok(scan),
            Err(flaw) => Err(scan.unclosed_string().unwrap_or(flaw)),
        }
    }

    /// Follows KDL's grammar closely enough that the parser seldom has to recover.
    fn tokens(&mut self, text: &str) -> Result<(), Flaw> {
        let mut at = if text.starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 };
        let mut open: Vec<OpenBrace> = Vec::new();
        let mut last = Last::Boundary;
        let mut prefix = None;
        let mut value_end = None;

        while let Some(character) = text[at..].chars().next() {
            let rest = &text[at..];
            let refuse = |message: &str, fix: &str| Err((at..at + character.len_utf8(), mistake(message, fix)));
            let is_pending = prefix.is_some() || last == Last::Equals;
            let touches_value = value_end == Some(at);
            let length = match character {
                '\n' | '\r' if prefix == Some(Prefix::Slashdash) => 1,
                '\n' | '\r' | ';' | '}' if is_pending => return refuse("a value is missing here", "add one"),
                // KDL refuses a second `;`, but it can mean nothing else.
                ';' if last == Last::Boundary => self.blank(at, 1),
                '\n' | '\r' | ';' => {
                    last = Last::Boundary;
                    1
                }
                _ if character.is_whitespace() => character.len_utf8(),
                _ if rest.starts_with("//") => self.blank(at, line_length(rest)),
                _ if rest.starts_with("/*") => match comment_length(rest) {
                    Some(length) => self.blank(at, length),
                    None => return refuse("this `/*` comment is never closed", r#"close it, or quote a "dir/*.c""#),
                },
                '\\' if let Some(end) = continued_line_end(rest) => {
                    self.blank(at + 1, end - 1);
                    rest[end..].find('\n').map_or(rest.len(), |length| end + length + 1)
                }
                _ if rest.starts_with("/-") && !is_pending => {
                    prefix = Some(Prefix::Slashdash);
                    2
                }
                '(' if prefix != Some(Prefix::Annotation)
                    && let Some(length) = annotation_length(rest) =>
                {
                    prefix = Some(Prefix::Annotation);
                    length
                }
                '{' if last == Last::Boundary => return refuse("this `{` belongs to no node", "move it up a line"),
                '{' if last != Last::Equals && prefix != Some(Prefix::Annotation) => {
                    open.push(OpenBrace { at, is_commented: prefix == Some(Prefix::Slashdash) });
                    prefix = None;
                    let commented = open.iter().filter(|brace| brace.is_commented).count();
                    if open.len() > DEEPEST || commented > DEEPEST_COMMENTED {
                        let fix =
                            format!("nest at most {DEEPEST} blocks, and {DEEPEST_COMMENTED} that start with `/-`");
                        return refuse("blocks are nested too deeply", &fix);
                    }
                    last = Last::Boundary;
                    1
                }
                '}' => {
                    let Some(brace) = open.pop() else { return refuse("this `}` closes nothing", "remove it") };
                    let is_commented = brace.is_commented || open.iter().any(|outer| outer.is_commented);
                    if !is_commented {
                        self.blocks.push(brace.at..at);
                    }
                    last = Last::Block;
                    1
                }
                '=' if last == Last::NodeName => return refuse("a node's value follows a space", "remove the `=`"),
                '=' if last == Last::Argument && !is_pending => {
                    last = Last::Equals;
                    1
                }
                ',' if touches_value => {
                    self.flaws.push((at..at + 1, mistake("values are separated by spaces", "remove the comma")));
                    self.blank(at, 1)
                }
                _ if opens_string(rest) || is_word_part(character) => {
                    if touches_value {
                        return refuse("values are separated by spaces", "add a space");
                    }
                    last = match last {
                        Last::Block => return refuse("a node ends with its block", "add a `;` or a new line"),
                        Last::Boundary => Last::NodeName,
                        Last::Equals => Last::PropertyValue,
                        _ => Last::Argument,
                    };
                    let length = if opens_string(rest) { self.string(at, rest)? } else { self.word(at, rest)? };
                    prefix = None;
                    value_end = Some(at + length);
                    length
                }
                _ => {
                    let message = format!("`{}` cannot stand here", printable(character));
                    return refuse(&message, "remove it, or put the whole value in quotes");
                }
            };
            at += length;
        }

        match open.pop() {
            Some(brace) => Err((brace.at..brace.at + 1, mistake("this `{` is never closed", "add a `}`"))),
            None => Ok(()),
        }
    }

    fn blank(&mut self, at: usize, length: usize) -> usize {
        self.plain[at..at + length].fill(b' ');
        length
    }

    fn string(&mut self, at: usize, rest: &str) -> Result<usize, Flaw> {
        let prefix = rest.find('"').unwrap_or_default();
        // KDL 1, whose raw strings start with `r`, has no triple quotes.
        let is_triple = rest[prefix..].starts_with("\"\"\"") && !rest.starts_with('r');
        let quotes = if is_triple { "\"\"\"" } else { "\"" };
        let closer = format!("{quotes}{}", rest[..prefix].trim_start_matches('r'));
        let mut end = prefix + quotes.len();
        while !rest.as_bytes().get(end..).is_some_and(|tail| tail.starts_with(closer.as_bytes())) {
            match rest.as_bytes().get(end..).unwrap_or_default() {
                [] => return Err((at..at + 1, mistake("this string is never closed", "add the closing `\"`"))),
                [b'\\', next, ..] if prefix == 0 && !b"\"\\/bfnrstu \t\r\n".contains(next) => {
                    let problem = mistake("unknown escape in a string", r"write paths with `/`, and `\` as `\\`");
                    return Err((at + end..at + end + 1, problem));
                }
                [b'\\', ..] if prefix == 0 => end += 2,
                [b'\n', ..] if quotes.len() == 1 && self.long_string.is_none() => {
                    self.long_string = Some(at..at + end);
                    end += 1;
                }
                _ => end += 1,
            }
        }
        Ok(end + closer.len())
    }

    fn word(&mut self, at: usize, rest: &str) -> Result<usize, Flaw> {
        let word = &rest[..word_length(rest)];
        let span = at..at + word.len();
        if word.starts_with('#') && !matches!(word, "#true" | "#false" | "#null" | "#inf" | "#-inf" | "#nan") {
            let fix = "comments start with `//`, and the booleans are `#true` and `#false`";
            return Err((span, mistake(format!("`{word}` is no KDL keyword"), fix)));
        }
        if word.starts_with(['\'', '“', '‘', '„']) {
            return Err((span, mistake("strings take straight double quotes", "write `\"…\"`")));
        }

        if matches!(word, "true" | "false") || is_beyond_parser(word) {
            // KDL 1's booleans are no mistake. Neither is a huge number, until it is read as a size or a count.
            self.bare.push(span);
        } else if word == "null" {
            self.flaws
                .push((span.clone(), mistake("`null` is no value", "remove it, or write `\"null\"` for the text")));
            self.bare.push(span);
        } else if !word.starts_with('#') && needs_quotes(word) {
            let problem = mistake(format!("`{word}` needs quotes"), format!("write `\"{word}\"`"));
            // A single byte has no room for the two quotes of a stand-in.
            if word.len() < 2 {
                return Err((span, problem));
            }
            self.flaws.push((span.clone(), problem));
            self.bare.push(span);
        }
        Ok(word.len())
    }
}

fn word_length(rest: &str) -> usize {
    for (index, character) in rest.char_indices().skip(1) {
        if !is_word_part(character) || starts_comment(&rest[index..]) {
            return index;
        }
    }
    rest.len()
}

/// In a word like `src/*.c`, what KDL reads as a comment was meant as a pattern, so only prose counts after `/*`.
fn starts_comment(rest: &str) -> bool {
    let is_prose = |after: &str| after.starts_with(|c: char| c.is_alphanumeric() || c.is_whitespace());
    rest.starts_with("//") || rest.strip_prefix("/*").is_some_and(is_prose)
}

fn needs_quotes(word: &str) -> bool {
    let unsigned = word.trim_start_matches(['+', '-']).trim_start_matches('.');
    word.contains(['/', '#', '[', ']'])
        || ["inf", "-inf", "nan"].contains(&word)
        || (unsigned.starts_with(|c: char| c.is_ascii_digit()) && !is_number(word))
}

fn printable(character: char) -> String {
    if character.is_ascii_graphic() { character.into() } else { character.escape_unicode().to_string() }
}

fn is_word_part(character: char) -> bool {
    let is_invisible =
        matches!(character, '\u{feff}' | '\u{200e}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    !(character.is_whitespace() || character.is_control() || is_invisible || "{}();=\"\\".contains(character))
}

/// The digits of a whole number, and their radix.
fn whole_number(word: &str) -> Option<(String, u32)> {
    let unsigned = word.strip_prefix(['+', '-']).unwrap_or(word);
    let (digits, radix) = match unsigned.split_at_checked(2) {
        Some(("0x", digits)) => (digits, 16),
        Some(("0o", digits)) => (digits, 8),
        Some(("0b", digits)) => (digits, 2),
        _ => (unsigned, 10),
    };
    let is_digit = |character: char| character.is_digit(radix);
    let plain = digits.replace('_', "");
    if digits.starts_with(is_digit) && plain.chars().all(is_digit) { Some((plain, radix)) } else { None }
}

fn is_beyond_parser(word: &str) -> bool {
    whole_number(word).is_some_and(|(digits, radix)| i128::from_str_radix(&digits, radix).is_err())
}

fn is_number(word: &str) -> bool {
    let digits = word.trim_start_matches(['+', '-']).replace('_', "");
    whole_number(word).is_some()
        || (!digits.starts_with('.') && !digits.ends_with('.') && digits.parse::<f64>().is_ok())
}

fn opens_string(rest: &str) -> bool {
    rest.strip_prefix('r').unwrap_or(rest).trim_start_matches('#').starts_with('"')
}

fn line_length(rest: &str) -> usize {
    rest.find(['\n', '\r']).unwrap_or(rest.len())
}

/// Where the line ends, if only spaces and comments follow the `\` that `rest` starts with.
fn continued_line_end(rest: &str) -> Option<usize> {
    let mut after = rest[1..].trim_start_matches([' ', '\t']);
    while after.starts_with("/*") {
        after = after[comment_length(after)?..].trim_start_matches([' ', '\t']);
    }
    let is_end = after.is_empty() || after.starts_with(['\n', '\r']) || after.starts_with("//");
    if is_end { Some(rest.len() - after.len() + line_length(after)) } else { None }
}

/// The length of a `(MiB)`, or of a `( "MiB" )`.
fn annotation_length(rest: &str) -> Option<usize> {
    let inside = &rest[1..1 + rest[1..].find([')', '(', '\n', '\r'])?];
    let name = inside.trim();
    let name = name.strip_prefix('"').and_then(|name| name.strip_suffix('"')).unwrap_or(name);
    let is_closed = rest[1 + inside.len()..].starts_with(')');
    if is_closed && !name.is_empty() && name.chars().all(is_word_part) { Some(inside.len() + 2) } else { None }
}

fn comment_length(rest: &str) -> Option<usize> {
    let mut depth = 0;
    let mut at = 0;
    loop {
        match rest.as_bytes().get(at..at + 2)? {
            b"/*" => {
                depth += 1;
                at += 2;
            }
            b"*/" => {
                depth -= 1;
                at += 2;
                if depth == 0 {
                    return Some(at);
                }
            }
            _ => at += 1,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns where the scan stopped, and why.
    #[track_caller]
    fn refusal(text: &str) -> (usize, String) {
        let Err((span, problem)) = Scan::of(text) else { panic!("{text:?} was accepted") };
        (span.start, problem.message().into())
    }

    #[test]
    fn comments_are_blanked_and_no_byte_moves() {
        let scan = Scan::of("a /* b /* c */ */ \"//\" // é\nd").unwrap();
        assert_eq!(String::from_utf8(scan.plain).unwrap(), format!("a{}\"//\"{}\nd", " ".repeat(17), " ".repeat(6)));
    }

    #[test]
    fn a_value_without_quotes_gets_a_stand_in() {
        let scan = Scan::of("a src/*.c 64MiB 12 plain #true").unwrap();
        assert_eq!(String::from_utf8(scan.mended()).unwrap(), r#"a "xxxxx" "xxx" 12 plain #true"#);
        let messages: Vec<_> = scan.flaws.iter().map(|(_, problem)| problem.message()).collect();
        assert_eq!(messages, ["`src/*.c` needs quotes", "`64MiB` needs quotes"]);
    }

    #[test]
    fn blocks_that_are_commented_out_are_left_out() {
        let text = "a /-{ b { c; }; } { d { e; }; }";
        let blocks: Vec<_> = Scan::of(text).unwrap().blocks.into_iter().map(|block| &text[block]).collect();
        assert_eq!(blocks, ["{ e; ", "{ d { e; }; "]);
    }

    #[test]
    fn a_mistake_is_reported_where_it_starts() {
        for (text, at, message) in [
            ("a \"b", 2, "this string is never closed"),
            ("a \"b\nc \"d\"\n", 2, "this string is not closed on its line"),
            ("a {\n  b { }\n", 2, "this `{` is never closed"),
            ("a { }\n}", 6, "this `}` closes nothing"),
            ("a\n{ }", 2, "this `{` belongs to no node"),
            ("a /* b /* c */", 2, "this `/*` comment is never closed"),
            ("a b=\n", 4, "a value is missing here"),
            ("a \"b\"\"c\"", 5, "values are separated by spaces"),
            ("a 'b'", 2, "strings take straight double quotes"),
            ("a #yes", 2, "`#yes` is no KDL keyword"),
            ("a /", 2, "`/` needs quotes"),
            (r#"a "c:\dir""#, 5, "unknown escape in a string"),
        ] {
            assert_eq!(refusal(text), (at, message.into()), "{text}");
        }
    }

    #[test]
    fn nesting_is_bounded() {
        for (opener, deepest) in [("a {", DEEPEST), ("a /-{", DEEPEST_COMMENTED)] {
            let nested = |depth: usize| opener.repeat(depth) + &"}".repeat(depth);
            assert!(Scan::of(&nested(deepest)).is_ok());
            assert_eq!(refusal(&nested(deepest + 1)).1, "blocks are nested too deeply");
        }
    }
}
