//! Something that the user should know, tied to the setting behind it.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Gap, Limit, Named, Place, Setting, listing};

/// From each end of a tool's output.
const QUOTED_LINES: usize = 15;
const NAMED_OF_A_GROUP: usize = 3;

#[derive(
    Clone, Copy, PartialEq, Eq, Hash, Debug, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Code {
    Manifest,
    BadInput,
    ToolMissing,
    ActionFailed,
    UnexpectedExit,
    UnexpectedOutput,
    UnexpectedPicture,
    Timeout,
    Flaky,
    OverBudget,
    NotEnforced,
    HeapExhausted,
    HeapOverLimit,
    StackOverflow,
    Leak,
    WasmFeature,
    JsFeature,
    TrampolinesExhausted,
    JitRequired,
    AotSkipped,
    WritableExecutable,
    UnwindMissing,
    UnwindWrong,
    TextRelocation,
    IllegalInstruction,
    PageAlignment,
    OsTooOld,
    LoadRefused,
    StoreRejected,
    AbiViolation,
    MisalignedAccess,
    RemoteUnavailable,
}

impl Named for Code {
    const WHAT: &str = "finding code";
}

impl Code {
    /// The limit that an inspection's error of this code breaks, where no run holds the program to it instead.
    pub fn inspected_limit(self) -> Option<Limit> {
        match self {
            Self::WasmFeature => Some(Limit::WasmFeatures),
            Self::JsFeature => Some(Limit::Javascript),
            Self::UnwindMissing | Self::UnwindWrong => Some(Limit::Unwind),
            Self::PageAlignment => Some(Limit::PageSize),
            Self::WritableExecutable => Some(Limit::AotOnly),
            _ => None,
        }
    }

    /// The others mean that there is nothing to judge.
    pub fn can_be_allowed(self) -> bool {
        !matches!(
            self,
            Self::Manifest | Self::BadInput | Self::ToolMissing | Self::ActionFailed | Self::RemoteUnavailable
        )
    }
}

#[derive(
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Debug,
    Serialize,
    Deserialize,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

impl Named for Severity {
    const WHAT: &str = "severity";
}

#[derive(Clone, PartialEq, Eq, Hash, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    /// One line. Any more are a tool's or program's own words.
    pub message: String,
    pub setting: Option<Setting>,
    /// The name of the run that gave it.
    pub run: Option<String>,
    pub gap: Option<Gap>,
    pub symbol: Option<String>,
    pub fix: Option<String>,
    pub place: Option<Place>,
    /// For one whose place is in a log.
    pub advice: Option<Box<Advice>>,
    /// Findings of one group say the same of different symbols: see `fold_groups`.
    pub group: Option<String>,
    /// Those that it is about, where a command looked at several and has no cells.
    pub devices: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, Hash, Debug, Serialize, Deserialize)]
pub struct Advice {
    /// A size or a count for the setting.
    pub proposed: Option<u64>,
    /// Where the manifest gives that setting, or would.
    pub place: Option<Place>,
}

impl Finding {
    pub fn error(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            severity: Severity::Error,
            message: message.into(),
            setting: None,
            run: None,
            gap: None,
            symbol: None,
            fix: None,
            place: None,
            advice: None,
            group: None,
            devices: Vec::new(),
        }
    }

    pub fn warning(code: Code, message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(code, message) }
    }

    pub fn note(code: Code, message: impl Into<String>) -> Self {
        Self { severity: Severity::Note, ..Self::error(code, message) }
    }

    /// A warning that something was not checked.
    pub fn not_enforced(gap: Gap, message: impl Into<String>) -> Self {
        Self { gap: Some(gap), ..Self::warning(Code::NotEnforced, message) }
    }

    pub fn setting(self, setting: impl Into<Setting>) -> Self {
        Self { setting: Some(setting.into()), ..self }
    }

    pub fn symbol(self, symbol: impl Into<String>) -> Self {
        Self { symbol: Some(symbol.into()), ..self }
    }

    pub fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    pub fn group(self, group: impl Into<String>) -> Self {
        Self { group: Some(group.into()), ..self }
    }

    /// Turns it into a note that says that the user has allowed it.
    pub fn allow(&mut self, reason: Option<&str>) {
        let (first, rest) = self.message.split_at(self.message.find('\n').unwrap_or(self.message.len()));
        let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
        self.message = format!("{first} (allowed{reason}){rest}");
        self.severity = Severity::Note;
    }

    pub fn at<'a>(self, place: impl Into<Option<&'a Place>>) -> Self {
        Self { place: place.into().cloned(), ..self }
    }

    /// Adds what a tool or program printed.
    pub fn quoting(mut self, output: &str) -> Self {
        if !output.trim().is_empty() {
            self.message = format!("{}\n{}", self.message, excerpt(output, QUOTED_LINES));
        }
        self
    }

    /// The message without what it quotes.
    pub fn headline(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }

    /// Whether it comes with every build on its emulator, so that no line of the project could mend it.
    pub fn is_caveat(&self) -> bool {
        matches!(self.gap, Some(Gap::BlindSpot | Gap::NeverHeld(_)))
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// Makes one finding of each group and severity. That comes after any `allow`, so that one for a symbol excuses no other.
pub fn fold_groups(findings: impl IntoIterator<Item = Finding>) -> Vec<Finding> {
    let mut folded: Vec<(Finding, Vec<String>)> = Vec::new();
    let mut indices = HashMap::new();
    for mut finding in findings {
        let mut index = folded.len();
        if let Some(group) = finding.group.take() {
            index = *indices.entry((finding.code, finding.severity, group)).or_insert(index);
        }
        match folded.get_mut(index) {
            Some((_, others)) => {
                others.push(finding.symbol.map_or("code without a name".into(), |symbol| format!("`{symbol}`")));
            }
            None => folded.push((finding, Vec::new())),
        }
    }

    for (finding, others) in folded.iter_mut().filter(|(_, others)| !others.is_empty()) {
        if others.len() > NAMED_OF_A_GROUP + 1 {
            let more = others.split_off(NAMED_OF_A_GROUP).len();
            others.push(format!("{more} more"));
        }
        finding.message += &format!("; likewise {}", listing(others));
    }
    folded.into_iter().map(|(finding, _)| finding).collect()
}

/// The start and end of some output: compilers say what matters first, and programs last. Where warnings would hide a
/// compiler's first error, it starts there.
pub fn excerpt(output: &str, each_end: usize) -> String {
    const WIDTH: usize = 300;
    let lines: Vec<_> = output.trim_matches(['\n', '\r']).lines().collect();
    let shorten = |line: &&str| match line.char_indices().nth(WIDTH) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.to_string(),
    };
    let is_hidden = |index: &usize| (each_end..lines.len().saturating_sub(each_end)).contains(index);
    let start = lines.iter().position(|line| line.contains(": error: ")).filter(is_hidden).unwrap_or(0);
    let lines = &lines[start..];
    let hidden = lines.len().saturating_sub(2 * each_end);
    let (head, rest) = lines.split_at(lines.len().min(each_end));

    let mut shown = Vec::new();
    if start > 0 {
        shown.push(format!("[{start} more lines]"));
    }
    shown.extend(head.iter().map(shorten));
    if hidden > 0 {
        shown.push(format!("[{hidden} more lines]"));
    }
    shown.extend(rest[hidden..].iter().map(shorten));
    shown.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_is_one_finding_but_what_was_allowed_stays_apart() {
        let member = |name| Finding::error(Code::AbiViolation, format!("`{name}` is bad")).symbol(name).group("g");
        let mut findings = ["a", "b", "c", "d", "e", "f", "g"].map(member);
        findings[0].allow(None);
        let messages: Vec<_> = fold_groups(findings).into_iter().map(|finding| finding.message).collect();
        assert_eq!(messages, ["`a` is bad (allowed)", "`b` is bad; likewise `c`, `d`, `e` and 2 more"]);
    }

    #[test]
    fn an_excerpt_has_the_first_error() {
        assert_eq!(excerpt("a\nb\nc\nd", 1), "a\n[2 more lines]\nd");
        assert_eq!(excerpt("a\nb\nx.c:1: error: c\nd\ne", 1), "[2 more lines]\nx.c:1: error: c\n[1 more lines]\ne");
    }

    #[test]
    fn the_manual_has_each_code_with_a_cause_and_a_fix() {
        let rows = include_str!("../../docs/reference/findings.md").lines().filter_map(|line| line.strip_prefix("| `"));
        let rows: Vec<_> =
            rows.filter(|row| row.split(" | ").count() == 3).filter_map(|row| row.split('`').next()).collect();
        let codes: Vec<_> = rows.iter().map(|name| Code::parse(name).unwrap()).collect();
        assert!(Code::all().all(|code| codes.contains(&code)));
        assert_eq!(codes.iter().position(|code| code.can_be_allowed()), Some(5));
    }
}
