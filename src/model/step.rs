//! A command of the user's own that makes files.

use super::{Located, Named, Problem};
use crate::engine::FilePath;

/// What `sources`, `includes` or `inputs` name.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum Input {
    Path(FilePath),
    /// The outputs of the step with this name.
    Step(String),
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Placeholder {
    Input,
    Inputs,
    Output,
    Stem,
    Device,
}

impl Named for Placeholder {
    const WHAT: &str = "placeholder";
    const NAMES: &[(&str, Self)] = &[
        ("{input}", Self::Input),
        ("{inputs}", Self::Inputs),
        ("{output}", Self::Output),
        ("{stem}", Self::Stem),
        ("{device}", Self::Device),
    ];
}

#[derive(Debug)]
enum Part {
    Text(String),
    Hole(Placeholder),
}

/// Text with placeholders. What is filled in is never read again, so a file may be called `{output}`.
#[derive(Debug)]
pub struct Template(Vec<Part>);

impl Template {
    /// Other braces are text, as awk and the shell need them; so are `${input}` and, as `{input}`, `{{input}}`.
    pub fn parse(mut text: &str) -> Result<Self, Problem> {
        let mut parts = Vec::new();
        while let Some((before, word, after)) = next_braced_word(text) {
            let is_escaped = before.ends_with('{') && after.starts_with('}');
            text = after;
            match Placeholder::parse(word) {
                _ if before.ends_with('$') => parts.push(Part::Text(format!("{before}{word}"))),
                Ok(_) if is_escaped => parts.push(Part::Text(format!("{before}{}", word.trim_matches(['{', '}'])))),
                Ok(placeholder) => parts.extend([Part::Text(before.into()), Part::Hole(placeholder)]),
                Err(problem) if Placeholder::all().any(|known| strsim::osa_distance(known.name(), word) == 1) => {
                    return Err(problem);
                }
                Err(_) => parts.push(Part::Text(format!("{before}{word}"))),
            }
        }
        parts.push(Part::Text(text.into()));
        parts.retain(|part| !matches!(part, Part::Text(text) if text.is_empty()));
        Ok(Self(parts))
    }

    pub fn placeholders(&self) -> impl Iterator<Item = Placeholder> {
        self.0.iter().filter_map(|part| if let Part::Hole(placeholder) = part { Some(*placeholder) } else { None })
    }

    pub fn is_just(&self, placeholder: Placeholder) -> bool {
        matches!(self.0[..], [Part::Hole(only)] if only == placeholder)
    }

    pub fn fill<'a>(&self, value: impl Fn(Placeholder) -> &'a str) -> String {
        let mut text = String::new();
        for part in &self.0 {
            text += match part {
                Part::Text(literal) => literal,
                Part::Hole(placeholder) => value(*placeholder),
            };
        }
        text
    }
}

/// The text before the first `{word}`, that with its braces, and the text after it.
fn next_braced_word(text: &str) -> Option<(&str, &str, &str)> {
    text.match_indices('{').find_map(|(start, _)| {
        let end = start + 1 + text[start + 1..].find(|c: char| !c.is_ascii_alphabetic())?;
        text[end..].starts_with('}').then(|| (&text[..start], &text[start..=end], &text[end + 1..]))
    })
}

#[derive(Debug)]
pub enum Pattern {
    Known(Vec<Input>),
    /// A path or glob with placeholders, which can only be looked up once they are filled.
    Late(Located<Template>),
}

#[derive(Debug)]
pub struct Step {
    pub name: Located<String>,
    /// That of its manifest file, and so the one that its command sees itself in.
    pub folder: FilePath,
    pub each: Option<Pattern>,
    pub command: Vec<Located<Template>>,
    pub inputs: Vec<Pattern>,
    pub outputs: Vec<Located<Template>>,
    /// The steps whose outputs it reads.
    pub needs: Vec<Located<String>>,
    /// Whether it, or a step that it needs, uses `{device}`.
    pub per_device: bool,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_placeholders_are_filled_and_only_once() {
        let fill = |text| Template::parse(text).map(|template| template.fill(|_| "{stem}"));
        assert_eq!(fill("-o{output}.{stem}").unwrap(), "-o{stem}.{stem}");
        assert_eq!(fill("{print} ${output} {{input}} {} {").unwrap(), "{print} ${output} {input} {} {");
        assert_eq!(fill("{ouput}").unwrap_err().fix, "did you mean `{output}`?");
    }
}
