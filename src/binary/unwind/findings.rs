//! What is said of a function whose table is missing or wrong.

use super::edges::Trial;
use super::present::Gap;
use super::proof::{self, Proof, Row};
use super::{Kind, exidx};
use crate::binary::arm::{Flow, Signature};
use crate::binary::code::{Function, MachineCode};
use crate::model::{Code, Finding, Key, listing};

/// So many instructions in a row may be marked as having no way out, if exidx can describe all the others.
const LONGEST_BLIND_SPOT: usize = 4;

pub fn unread(file: &str, function: &Function) -> Finding {
    let message = format!(
        "the table of `{}` in {file} has a form that is not read, so it was not compared with the code",
        function.name
    );
    Finding::warning(Code::NotEnforced, message).setting(Key::Unwind).symbol(&function.name).fix("check it by hand")
}

/// Code that a function jumps to in another section has no symbol, and so would pass unseen.
pub fn nameless(file: &str, code: &MachineCode) -> Vec<Finding> {
    let finding = |section: &str| {
        Finding::error(Code::UnwindMissing, format!("the code in {section} of {file} belongs to no function"))
            .setting(Key::Unwind)
            .symbol(section)
            .fix("move it into the function that jumps to it; or give it a symbol, and describe its frame by hand")
    };
    code.sections_without_functions().into_iter().map(finding).collect()
}

pub fn wrong(file: &str, kind: Kind, function: &Function, body: &[&Trial]) -> Finding {
    let mut addresses: Vec<_> = body.iter().map(|trial| trial.instruction.address).collect();
    addresses.sort();
    addresses.dedup();
    let more = if addresses.len() > 1 {
        format!("; it is wrong at {} instructions of the body", addresses.len())
    } else {
        String::new()
    };
    Finding::error(Code::UnwindWrong, first_fault(file, kind, function, body) + &more)
        .setting(Key::Unwind)
        .symbol(&function.name)
        .fix("mend its directives; or remove them, and let `handheld unwind annotate` work them out")
}

/// Like "at +0x4, `sub sp, sp, #16`, the CFI of `blit` in blit.o has the caller's stack at…".
pub fn first_fault(file: &str, kind: Kind, function: &Function, trials: &[&Trial]) -> String {
    let place = proof::location(function, trials[0].instruction);
    format!(
        "at {place}, the {kind} of `{}` in {file} {}",
        function.name,
        trials[0].fault.as_deref().unwrap_or_default()
    )
}

/// For CFI that a person wrote, and so can mend.
pub fn wrong_at_edge(file: &str, function: &Function, edge: &[&Trial]) -> Finding {
    let message = format!("{}; a profiler's sample there goes astray", first_fault(file, Kind::Cfi, function, edge));
    Finding::warning(Code::UnwindWrong, message)
        .setting(Key::Unwind)
        .symbol(&function.name)
        .fix("put each `.cfi_` line right after the instruction that it describes, also in an epilogue")
}

/// For tables that are as good as their format or their compiler allows. Each function comes with its `first_fault`.
pub fn at_edges(functions: &[(String, String)]) -> Finding {
    let ((name, first), others) = functions.split_first().expect("there is one");
    let mut message = format!("{first}; that is before its frame is built or after it is torn down");
    if !others.is_empty() {
        let (shown, more) = others.split_at(others.len().min(2));
        let mut names: Vec<_> = shown.iter().map(|(name, _)| format!("`{name}`")).collect();
        if !more.is_empty() {
            names.push(format!("{} more", more.len()));
        }
        message += &format!("; likewise {}", listing(names));
    }
    let finding = Finding::note(Code::UnwindWrong, message).setting(Key::Unwind);
    if others.is_empty() { finding.symbol(name) } else { finding }
}

/// The runs of rows that exidx cannot describe, each with the instruction that led to it and the reason.
fn beyond_exidx<'r, 'a>(function: &Function, rows: &'r [Row<'a>]) -> Vec<(&'r [Row<'a>], String)> {
    let mut runs: Vec<(std::ops::Range<usize>, String)> = Vec::new();
    let mut start = 0;
    for alike in rows.chunk_by(|a, b| a.rule == b.rule) {
        let end = start + alike.len();
        match (exidx::steps(&alike[0].rule), runs.last_mut()) {
            (Ok(_), _) => {}
            (Err(_), Some((last, _))) if last.end == start => last.end = end,
            (Err(why), _) => {
                let cause =
                    rows[..start].last().filter(|before| before.instruction.end() == alike[0].instruction.address);
                let place = match cause {
                    Some(before) if !alike[0].is_call => {
                        format!("after {}", proof::location(function, before.instruction))
                    }
                    _ => format!("at {}", proof::location(function, alike[0].instruction)),
                };
                runs.push((start..end, format!("{place}, {why}")));
            }
        }
        start = end;
    }
    runs.into_iter().map(|(range, why)| (&rows[range], why)).collect()
}

/// A few steps of a prologue or an epilogue.
fn is_blind_spot(function: &Function, run: &[Row]) -> bool {
    let is_passing = |row: &Row| row.instruction.flow == Flow::Next && row.instruction.address != function.start.1;
    run.len() <= LONGEST_BLIND_SPOT && run.iter().all(is_passing)
}

/// For a function that gets exidx.
pub fn blind_spot(file: &str, function: &Function, rows: &[Row]) -> Option<Finding> {
    let runs = beyond_exidx(function, rows);
    let count: usize = runs.iter().map(|(run, _)| run.len()).sum();
    let message = format!(
        "`{}` in {file} is marked `cantunwind` at {count} of its instructions: {}",
        function.name,
        runs.first()?.1
    );
    Some(Finding::note(Code::UnwindMissing, message).setting(Key::Unwind).symbol(&function.name))
}

/// Why no table of a kind can be written for a function.
pub fn obstacle(kind: Kind, function: &Function, proof: &Proof) -> Option<String> {
    let rows = match proof {
        Ok(rows) => rows,
        Err(why) => return Some(why.clone()),
    };
    if kind == Kind::Exidx {
        let mut runs = beyond_exidx(function, rows).into_iter();
        return runs.find(|(run, _)| !is_blind_spot(function, run)).map(|(_, why)| why);
    }
    let signed_with = |key| rows.iter().find(|row| row.rule.signature == Some(key));
    let (_, second) = signed_with(Signature::KeyA).zip(signed_with(Signature::KeyB))?;
    Some(format!(
        "at {}, it has signed with both keys, and CFI takes one; use one key",
        proof::location(function, second.instruction)
    ))
}

pub fn missing(file: &str, function: &Function, gaps: &[(Kind, Gap)], proof: Option<&Proof>) -> Finding {
    let words = gaps.iter().map(|gap| match gap {
        (Kind::Cfi, _) => "has no CFI".into(),
        (_, Gap::Absent) => "has no exidx entry".into(),
        (_, Gap::Refuses) => "is marked `cantunwind`".into(),
        (_, Gap::Borrowed(owner)) => format!("has no exidx entry, and would be unwound by that of `{owner}`"),
    });
    let subject = if function.is_nameless() {
        format!("the function at {}", function.name)
    } else {
        format!("`{}`", function.name)
    };
    let mut message = format!("{subject} in {file} {}", words.collect::<Vec<String>>().join(", and "));
    let directives = gaps.iter().map(|(kind, _)| match kind {
        Kind::Exidx => "`.fnstart`, `.save`, `.pad` and `.fnend`",
        Kind::Cfi => "`.cfi_startproc`, `.cfi_endproc` and a `.cfi_` line for each change of frame",
    });
    let by_hand = format!("describe its frame with {}", directives.collect::<Vec<_>>().join("; and with "));

    let mut fix = by_hand;
    if let Some(proof) = proof {
        match gaps.iter().find_map(|(kind, _)| obstacle(*kind, function, proof)) {
            Some(why) => message += &format!(". None can be worked out: {why}"),
            None => {
                fix = "`handheld unwind annotate`, or `annotate=#true` on `unwind`, adds it without changing the code"
                    .into()
            }
        }
    }
    if function.is_nameless() {
        fix = "check the file before it is stripped, to learn the name; then annotate its object".into();
    }
    Finding::error(Code::UnwindMissing, message).setting(Key::Unwind).symbol(&function.name).fix(fix)
}
