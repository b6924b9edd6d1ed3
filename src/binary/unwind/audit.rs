//! Finds the functions that an unwinder could not step out of, or would step out of wrongly.

use anyhow::Result;
use object::{Architecture, BinaryFormat, Object, ObjectKind, ObjectSection, ObjectSymbol, SymbolKind};

use super::edges::{self, Failures, Trial};
use super::present::{Gap, Present};
use super::proof::{self, OUTLINED, Proofs};
use super::rule::Rule;
use super::{Kind, Tables, convention, findings, is_assembly};
use crate::binary::archive::{APPLES_BITCODE, BITCODE};
use crate::binary::arm::{Flow, Instruction, Isa};
use crate::binary::code::{Function, MachineCode};
use crate::engine::FilePath;
use crate::model::{self, Finding, Key, Limit};

/// Compilers and linkers add these without tables, and nothing unwinds through them.
const EXEMPT: [&str; 10] = [
    "init_have_lse_atomics",
    "__clang_call_terminate",
    "_start",
    "_init",
    "_fini",
    "call_weak_fn",
    "frame_dummy",
    "register_tm_clones",
    "deregister_tm_clones",
    "__do_global_dtors_aux",
];

#[derive(Default)]
pub struct Audit {
    pub findings: Vec<Finding>,
    pub functions: usize,
    /// Those that have every table that is asked for.
    pub covered: usize,
    /// Those of them whose tables were held against their code.
    pub compared: usize,
}

impl Audit {
    pub fn add(&mut self, other: Self) {
        self.findings.extend(other.findings);
        self.functions += other.functions;
        self.covered += other.covered;
        self.compared += other.compared;
    }
}

pub fn is_exempt(function: &Function) -> bool {
    EXEMPT.contains(&&*function.name)
        || (function.name.starts_with("__") && function.name.contains("Thunk_"))
        || ["_veneer", "_from_arm", "_from_thumb"].iter().any(|end| function.name.ends_with(end))
}

fn unchecked(message: String, fix: &str) -> Finding {
    Finding::not_enforced(model::Gap::Escaped(Limit::Unwind), message).setting(Key::Unwind).fix(fix)
}

pub fn of_32_bit_apple(name: &str) -> Finding {
    let message = format!("{name} has code for one of Apple's 32-bit systems, whose unwinding is not checked");
    unchecked(message, "check that code on a device, or ship only the code for arm64")
}

/// Compilers leave their names in an object, and a file symbol that names the source.
fn is_hand_written(name: &str, file: &object::File) -> bool {
    let mut sources =
        file.symbols().filter(|symbol| symbol.kind() == SymbolKind::File).filter_map(|symbol| symbol.name().ok());
    let is_object = file.format() == BinaryFormat::Elf && file.kind() == ObjectKind::Relocatable;
    let has_no_compiler =
        file.section_by_name(".comment").is_none() && sources.all(|source| is_assembly(&FilePath::new(source)));
    is_assembly(&FilePath::new(name)) || (is_object && has_no_compiler)
}

/// `name` is the file's, or that of its source.
pub fn audit(name: &str, bytes: &[u8], tables: Tables) -> Result<Audit> {
    let mut audit = Audit::default();
    let is_lto = |section: object::Section| section.name().is_ok_and(|name| name.starts_with(".gnu.lto_"));
    if bytes.starts_with(BITCODE)
        || bytes.starts_with(APPLES_BITCODE)
        || object::File::parse(bytes)?.sections().any(is_lto)
    {
        let message = "with `-flto`, code is made at link time, so its unwind tables were not checked";
        audit.findings.push(unchecked(message.into(), "remove `-flto`"));
        return Ok(audit);
    }
    let file = object::File::parse(bytes)?;
    if file.format() == BinaryFormat::MachO
        && ![Architecture::Aarch64, Architecture::X86_64].contains(&file.architecture())
    {
        audit.findings.push(of_32_bit_apple(name));
        return Ok(audit);
    }

    let mut code = MachineCode::of(&file);
    let present = Present::read(&file, tables)?;
    if code.is_stripped() && !code.add_nameless(&present.starts(Isa::of(&file)), &|position| present.cover(position))? {
        let message = format!(
            "{name} is stripped, and its code cannot be read, so only the functions that it exports were checked"
        );
        audit.findings.push(unchecked(message, "check it before it is stripped"));
    }

    let mut auditor = Auditor {
        name,
        code: &code,
        present: &present,
        is_hand_written: is_hand_written(name, &file),
        audit,
        at_edges: Vec::new(),
    };
    for functions in code.groups() {
        let section = functions[0].start.0;
        let instructions = code.instructions(section)?;
        let is_last_call = |each: &Instruction| present.is_last_call(section, each);
        let readable = Isa::of(&file).zip(instructions.as_deref());
        let proofs = readable.map(|(isa, all)| proof::prove(isa, functions, all, &is_last_call));
        for function in functions.iter().filter(|function| !is_exempt(function)) {
            auditor.add(function, proofs.as_ref());
        }
    }

    let Auditor { mut audit, at_edges, .. } = auditor;
    audit.findings.extend(findings::nameless(name, &code));
    if !at_edges.is_empty() {
        audit.findings.push(findings::at_edges(&at_edges));
    }
    Ok(audit)
}

struct Auditor<'a> {
    name: &'a str,
    code: &'a MachineCode<'a>,
    present: &'a Present,
    is_hand_written: bool,
    audit: Audit,
    /// The functions for `findings::at_edges`.
    at_edges: Vec<(String, String)>,
}

impl Auditor<'_> {
    /// There are no `proofs` for code that cannot be read.
    fn add(&mut self, function: &Function, proofs: Option<&Proofs>) {
        let (name, present, found) = (self.name, self.present, &mut self.audit.findings);
        let proof = proofs.map(|proofs| proofs.of(function));
        let rows = match &proof {
            // Its compiler gives it the table of an empty function, whatever it does.
            Some(Ok(rows)) if !function.name.starts_with(OUTLINED) => &rows[..],
            _ => &[],
        };
        found.extend(proofs.and_then(|proofs| convention::violation(name, function, proofs)));

        let mut gaps = Vec::new();
        for kind in present.kinds() {
            let trials = trials(present, kind, function, rows);
            let Failures { body, edge } = match proofs {
                Some(Proofs { section, .. }) => {
                    edges::failures(section.isa, code_of(function, section.instructions), &trials)
                }
                None => Failures::default(),
            };
            let can_be_mended = kind == Kind::Cfi && self.is_hand_written;
            match present.gap(kind, function, self.code) {
                // A linker merges entries that are equal.
                Some(Gap::Borrowed(_)) if self.code.file.kind() != ObjectKind::Relocatable && body.is_empty() => {}
                Some(gap) => gaps.push((kind, gap)),
                None if !body.is_empty() => found.push(findings::wrong(name, kind, function, &body)),
                None if !edge.is_empty() && can_be_mended => found.push(findings::wrong_at_edge(name, function, &edge)),
                None if !edge.is_empty() && self.at_edges.last().is_none_or(|(last, _)| *last != function.name) => {
                    self.at_edges.push((function.name.clone(), findings::first_fault(name, kind, function, &edge)));
                }
                None => {}
            }
        }

        self.audit.functions += 1;
        if !gaps.is_empty() {
            found.push(findings::missing(name, function, &gaps, proof.as_ref()));
            return;
        }
        self.audit.covered += 1;
        if rows.iter().any(|row| present.is_unreadable((function.start.0, row.instruction.address))) {
            found.push(findings::unread(name, function));
        } else if !rows.is_empty() {
            self.audit.compared += 1;
        }
    }
}

fn trials<'a>(present: &'a Present, kind: Kind, function: &Function, rows: &[proof::Row<'a>]) -> Vec<Trial<'a>> {
    // After its last return, a function may well say that it has no caller, as where a new thread starts.
    let last_return = rows.iter().rfind(|row| matches!(row.instruction.flow, Flow::Through(_)));

    let trusted = rows.iter().fold(0, |all, row| all | row.state.restored_from_overwritten(&row.instruction.effects));

    let mut trials = Vec::new();
    for row in rows {
        // While the callee runs, an unwinder looks just before the return address.
        let address = if row.is_call { row.instruction.end() - 1 } else { row.instruction.address };
        let position = (function.start.0, address);
        let will_return = last_return.is_some_and(|last| last.instruction.address > address);
        let (fault, table) = if row.is_call && will_return && present.ends_at(kind, position) {
            (Some("gives no way to its caller".into()), None)
        } else {
            let rules = present.rules(kind, position, function).into_iter();
            let mismatch = |rule: &Rule| {
                if present.ignores_signatures && row.rule.signature != rule.signature {
                    let own = Rule { signature: rule.signature, ..Rule::clone(&row.rule) };
                    return row.state.mismatch(rule, &own, row.is_call, trusted);
                }
                row.state.mismatch(rule, &row.rule, row.is_call, trusted)
            };
            let verdicts = rules.map(|rule| (mismatch(rule), Some(rule)));
            let Some(best) = verdicts.min_by_key(|(fault, _)| fault.is_some()) else { continue };
            best
        };
        let depth = row.state.depth().map_or(i64::MAX, i64::from);
        trials.push(Trial { instruction: row.instruction, table, depth, is_uncertain: row.is_uncertain, fault });
    }
    trials
}

/// The instructions of a function.
pub fn code_of<'a>(function: &Function, instructions: &'a [Instruction]) -> &'a [Instruction] {
    &instructions[proof::indices(function, instructions)]
}
