//! KDL text, of either version, as plain nodes that know their places.

use std::ops::Range;
use std::sync::Arc;

use kdl::{KdlDocument, KdlEntry, KdlError, KdlNode, KdlValue};

use super::node::{Node, Problems, Word};
use super::scan::{Flaw, Scan};
use crate::model::{Place, mistake};

/// The parser recurses once for each mistake that it skips. Only the pages that it touches cost anything.
const PARSER_STACK: usize = 256 << 20;

/// Nothing, if the text cannot be read as KDL.
pub fn parse(file: &str, text: &str, problems: &mut Problems) -> Option<Vec<Node>> {
    let source = Source::new(file, text);
    let mut report = |(span, problem): Flaw| problems.add(&source.place(span), problem);
    let mut scan = match Scan::of(text) {
        Ok(scan) => scan,
        Err(flaw) => {
            report(flaw);
            return None;
        }
    };
    for flaw in std::mem::take(&mut scan.flaws) {
        report(flaw);
    }

    match parse_on_large_stack(&scan) {
        Ok(document) => Some(Converter { source: &source, bare: &scan.bare, problems }.nodes(&document)),
        Err(error) => {
            // Only the first mistake is reported, because the later ones mostly follow from it.
            if let Some(flaw) = scan.unclosed_string().or_else(|| first_flaw(error)) {
                report(flaw);
            }
            None
        }
    }
}

fn parse_on_large_stack(scan: &Scan) -> Result<KdlDocument, KdlError> {
    std::thread::scope(|threads| {
        let parser = std::thread::Builder::new().stack_size(PARSER_STACK);
        let parsing = parser.spawn_scoped(threads, || parse_either_version(scan)).expect("a thread can be started");
        parsing.join().expect("the parser does not panic")
    })
}

/// If the text is of neither version, the error is that of KDL 2.
fn parse_either_version(scan: &Scan) -> Result<KdlDocument, KdlError> {
    match KdlDocument::parse_v2(&String::from_utf8_lossy(&scan.mended())) {
        Ok(document) => Ok(document),
        Err(error) => KdlDocument::parse_v1(&String::from_utf8_lossy(&scan.plain)).map_err(|_| error),
    }
}

fn first_flaw(error: KdlError) -> Option<Flaw> {
    let diagnostic = error.diagnostics.into_iter().next()?;
    let message = format!("this is not valid KDL: {}", diagnostic.message.unwrap_or_default().to_lowercase());
    let fix = "write each node as `name \"value\" property=\"value\" { children }`, on one line or after a `;`";
    let start = diagnostic.span.offset();
    Some((start..start + diagnostic.span.len(), mistake(message, fix)))
}

struct Source<'a> {
    file: Arc<str>,
    text: &'a str,
    lines: Vec<(usize, Arc<str>)>,
}

impl<'a> Source<'a> {
    fn new(file: &str, text: &'a str) -> Self {
        let mut start = text.len() - text.trim_start_matches('\u{feff}').len();
        let mut lines = Vec::new();
        for line in text[start..].split('\n') {
            lines.push((start, line.trim_end_matches('\r').into()));
            start += line.len() + 1;
        }
        Self { file: file.into(), text, lines }
    }

    fn place(&self, span: Range<usize>) -> Place {
        let line = self.lines.partition_point(|&(start, _)| start <= span.start).max(1);
        let (start, text) = &self.lines[line - 1];
        let column = |offset: usize| text.floor_char_boundary(offset.saturating_sub(*start));
        Place { file: self.file.clone(), line, text: text.clone(), span: column(span.start)..column(span.end) }
    }
}

/// The bytes of `text` that a place in it covers.
pub fn span_in(text: &str, place: &Place) -> Range<usize> {
    let (start, _) = Source::new("", text).lines[place.line - 1];
    start + place.span.start..start + place.span.end
}

/// The first line of a file, for a mistake that concerns all of it.
pub fn top_of(file: &str) -> Place {
    Source::new(file, "").place(0..0)
}

struct Converter<'a> {
    source: &'a Source<'a>,
    bare: &'a [Range<usize>],
    problems: &'a mut Problems,
}

impl Converter<'_> {
    fn nodes(&mut self, document: &KdlDocument) -> Vec<Node> {
        document.nodes().iter().map(|node| self.node(node)).collect()
    }

    fn node(&mut self, node: &KdlNode) -> Node {
        let span = node.name().span();
        let name = self.word(node.name().value().into(), span.offset()..span.offset() + span.len());
        if node.ty().is_some() {
            self.problems.add(&name.place, mistake("a node takes no `(type)`", "remove it"));
        }

        let mut args = Vec::new();
        let mut properties = Vec::new();
        for entry in node.entries() {
            let value = self.value(entry);
            match entry.name() {
                Some(property) => properties.push((property.value().into(), value)),
                None => args.push(value),
            }
        }

        let children = node.children().map(|children| self.nodes(children)).unwrap_or_default();
        Node { name, args, properties, children }
    }

    /// Every value becomes text, so that the manifest and `--set` share one reader.
    fn value(&mut self, entry: &KdlEntry) -> Word {
        let spelling = entry.format().map_or("", |format| format.value_repr.as_str());
        let is_decimal = !spelling.is_empty() && spelling.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
        let text = match entry.value() {
            KdlValue::String(text) => text.clone(),
            KdlValue::Bool(flag) => flag.to_string(),
            // A number is kept as it is written, or version 12.10 would become 12.1.
            _ if is_decimal => spelling.into(),
            other => other.to_string(),
        };

        let span = entry.span();
        let mut word = self.word(text, span.offset()..span.offset() + span.len());
        match (entry.ty(), entry.value()) {
            (_, KdlValue::Null) => self.problems.add(&word.place, mistake("`#null` is no value", "remove it")),
            (Some(unit), KdlValue::Integer(_) | KdlValue::Float(_)) => word.value += unit.value(),
            (Some(_), _) => self.problems.add(&word.place, mistake("only a number takes a `(unit)`", "remove it")),
            (None, _) => {}
        }
        word
    }

    fn word(&mut self, text: String, span: Range<usize>) -> Word {
        // The parser saw only a stand-in for a bare word, so its text has to come from the source.
        let value = match self.bare.binary_search_by_key(&span.end, |bare| bare.end) {
            Ok(index) => self.source.text[self.bare[index].clone()].into(),
            Err(_) => text,
        };
        let place = self.source.place(span);
        if value.contains('\0') {
            self.problems.add(&place, mistake("a string cannot hold a NUL character", "remove it"));
        }
        Word { value, place }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the nodes, and each mistake after the number of its line.
    fn read(text: &str) -> (Option<Vec<Node>>, Vec<String>) {
        let mut problems = Problems::default();
        let nodes = parse("mobile.kdl", text, &mut problems);
        let findings = problems.into_findings().into_iter();
        (nodes, findings.map(|finding| format!("{}: {}", finding.place.unwrap().line, finding.message)).collect())
    }

    #[track_caller]
    fn valid(text: &str) -> Vec<Node> {
        let (nodes, mistakes) = read(text);
        assert!(mistakes.is_empty(), "{mistakes:?}");
        nodes.unwrap()
    }

    fn args(node: &Node) -> Vec<&str> {
        node.args.iter().map(|word| word.value.as_str()).collect()
    }

    #[test]
    fn places_leave_out_a_bom_and_carriage_returns() {
        let text = "\u{feff}a \"é\" {\r\n  b \"c\"\r\n}\r\n";
        let nodes = valid(text);
        assert_eq!(&*nodes[0].place().text, "a \"é\" {");
        assert_eq!(nodes[0].place().span, 0..1);

        let place = &nodes[0].children[0].args[0].place;
        assert_eq!((place.line, &*place.text), (2, "  b \"c\""));
        assert_eq!(&text[span_in(text, place)], "\"c\"");
    }

    #[test]
    fn both_versions_of_kdl_read_alike() {
        for text in [r#"a true r"b\c" d=false"#, r##"a #true #"b\c"# d=#false"##] {
            let nodes = valid(text);
            assert_eq!(args(&nodes[0]), ["true", r"b\c"], "{text}");
            assert_eq!(nodes[0].property("d").unwrap().value, "false");
        }
    }

    #[test]
    fn numbers_keep_their_spelling_and_their_unit() {
        assert_eq!(args(&valid("a 12.10 (MiB)64 0x10")[0]), ["12.10", "64MiB", "16"]);
    }

    #[test]
    fn valid_kdl_is_never_bad_syntax() {
        assert_eq!(args(&valid("a #inf #-inf #nan")[0]), ["#inf", "#-inf", "#nan"]);
        assert_eq!(args(&valid(r##"a r#"""# "b""##)[0]), ["\"", "b"]);
        assert_eq!(args(&valid("a ( \"MiB\" )64 \\ /* b\n */ // c\n 1")[0]), ["64MiB", "1"]);
        let huge = "9".repeat(50);
        assert_eq!(args(&valid(&format!("a {huge}"))[0]), [&huge]);
        assert_eq!(read("a null").1, ["1: `null` is no value"]);
    }

    #[test]
    fn reading_goes_on_after_missing_quotes() {
        let (nodes, mistakes) = read("sources src/*.c\nstack 64KiB\n");
        assert_eq!(mistakes, ["1: `src/*.c` needs quotes", "2: `64KiB` needs quotes"]);
        assert_eq!(args(&nodes.unwrap()[0]), ["src/*.c"]);
    }

    #[test]
    fn unreadable_text_gives_one_mistake_and_no_nodes() {
        let (nodes, mistakes) = read("a\nb {\n  c \"d\n  e \"f\"\n}\n");
        assert!(nodes.is_none());
        assert_eq!(mistakes, ["3: this string is not closed on its line"]);
    }

    #[test]
    fn what_kdl_allows_and_a_manifest_does_not_is_refused() {
        let (_, mistakes) = read("(t)a\nb #null\nc (MiB)\"1\"\n");
        assert_eq!(
            mistakes,
            ["1: a node takes no `(type)`", "2: `#null` is no value", "3: only a number takes a `(unit)`"]
        );
    }
}
