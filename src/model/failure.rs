//! The words with which a tool or runtime says that it ran into a limit.

use regex::Regex;
use serde::Deserialize;

use super::{Cell, Code, Finding, Key, Named, table};

/// One of the `failures.kdl` files under `toolchains/`.
#[derive(Deserialize)]
pub struct Failures {
    failure: Vec<Failure>,
}

#[derive(Deserialize)]
struct Failure {
    #[serde(rename = "#0")]
    code: String,
    /// A regular expression, whose groups `message` and `symbol` may use.
    pattern: String,
    message: String,
    /// A limit to raise. "heap" stands for whichever setting caps it.
    raise: Option<String>,
    setting: Option<String>,
    symbol: Option<String>,
    fix: Option<String>,
}

impl Failures {
    /// The first failure in `table` that `output` shows. The table is only read when something has failed.
    pub fn recognise(table_text: &str, output: &str, cell: &Cell) -> Option<Finding> {
        table::<Self>(table_text).failure.into_iter().find_map(|failure| failure.recognise(output, cell))
    }
}

impl Failure {
    fn recognise(self, output: &str, cell: &Cell) -> Option<Finding> {
        let groups = Regex::new(&self.pattern).expect("the built-in patterns are valid").captures(output)?;
        let expand = |template: &str| {
            let mut text = String::new();
            groups.expand(template, &mut text);
            text
        };
        let code = Code::parse(&self.code).expect("the built-in codes are valid");
        let finding = Finding {
            setting: self.setting,
            symbol: self.symbol.as_deref().map(expand),
            fix: self.fix.as_deref().map(expand),
            ..Finding::error(code, expand(&self.message))
        };
        let limit = self.raise.map(|name| match name.as_str() {
            "heap" => cell.settings.cap_key(),
            name => Key::parse(name).expect("the built-in settings are valid"),
        });
        let needed = groups.name("needed").and_then(|needed| needed.as_str().parse().ok());
        Some(match limit {
            Some(limit) => cell.exceeded(finding, limit, needed),
            None => finding,
        })
    }
}
