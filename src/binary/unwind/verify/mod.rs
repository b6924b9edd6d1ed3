//! A debugger that runs one program under qemu, and holds the tables of its assembly against the truth.
//!
//! It is a process of its own, so that the engine gives it a scratch folder, a time limit and a cache like any run.

mod remote;
mod stepper;

use std::collections::HashSet;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use globset::{Glob, GlobSet, GlobSetBuilder};
use object::{Object, ObjectSection};
use serde::{Deserialize, Serialize};

use super::present::Present;
use super::proof::Proofs;
use super::rule::Place;
use super::{Kind, Tables, audit, edges, findings, proof};
use crate::binary::arm::Isa;
use crate::binary::code::{Function, MachineCode};
use crate::engine::Ending;
use crate::model::Stepped;
use remote::{Remote, Stop};
use stepper::{Entry, Stepper, Subject};

pub const REPORT: &str = "_stepped.bin";
const SOCKET: &str = "_debug.sock";

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub tables: Tables,
    /// The program, and then its libraries.
    pub files: Vec<String>,
    /// The objects whose functions are stepped through, and patterns for others.
    pub objects: Vec<String>,
    pub patterns: Vec<String>,
    pub time: Duration,
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    /// Nothing, if the program was not waited for.
    pub ending: Option<Ending>,
    pub ran_out_of_time: bool,
    pub functions: Vec<Stepped>,
}

pub fn patterns(patterns: &[String]) -> Result<GlobSet> {
    let mut all = GlobSetBuilder::new();
    for pattern in patterns {
        all.add(Glob::new(pattern)?);
    }
    Ok(all.build()?)
}

/// `command` is qemu's.
pub fn step(request: &str, command: &[String]) -> Result<()> {
    let request: Request = serde_json::from_str(request)?;
    let mut qemu = Command::new(&command[0]).args(["-g", SOCKET]).args(&command[1..]).spawn()?;
    let report = debug(&request, &mut qemu);
    let _ = qemu.kill();
    qemu.wait()?;
    Ok(std::fs::write(REPORT, postcard::to_stdvec(&report?)?)?)
}

fn debug(request: &Request, qemu: &mut Child) -> Result<Report> {
    let mut names = HashSet::new();
    for object in &request.objects {
        let bytes = std::fs::read(object)?;
        let file = object::File::parse(&*bytes)?;
        names.extend(MachineCode::of(&file).functions.into_iter().map(|function| function.name));
    }
    let patterns = patterns(&request.patterns)?;

    let contents: Vec<_> = request.files.iter().map(std::fs::read).collect::<Result<_, _>>()?;
    let files: Vec<_> = contents.iter().map(|bytes| object::File::parse(&**bytes)).collect::<Result<_, _>>()?;
    let isa = Isa::of(&files[0]).context("only code for armv7 and arm64 can be stepped through")?;
    let mut modules = Vec::new();
    for file in &files {
        modules.push((MachineCode::of(file), Present::read(file, request.tables)?));
    }

    let mut sections = Vec::new();
    for (module, (code, _)) in modules.iter().enumerate() {
        for functions in code.groups() {
            let is_chosen = |function: &&Function| names.contains(&function.name) || patterns.is_match(&function.name);
            let chosen: Vec<_> = functions.iter().filter(is_chosen).collect();
            if let Some(first) = chosen.first() {
                sections.push((module, code.instructions(first.start.0)?.unwrap_or_default(), functions, chosen));
            }
        }
    }

    let mut remote = Remote::new(connect(qemu)?, isa, Instant::now() + request.time)?;
    let biases = load(&mut remote, isa, &files[0], &request.files)?;
    let mut subjects = Vec::new();
    for (module, instructions, functions, chosen) in &sections {
        let proofs = proof::prove(isa, functions, instructions, &|_| false);
        for &function in chosen {
            let rows = proofs.of(function).unwrap_or_default();
            let uncertain = rows.iter().filter(|row| row.is_uncertain).map(|row| row.instruction.address).collect();
            let lost = |row: &proof::Row| {
                let own = row.rule.moved.iter().filter(|(_, place)| *place == Place::Lost);
                (row.instruction.address, own.fold(0, |set, (register, _)| set | 1 << register))
            };
            subjects.push(Subject {
                entries: entries(function, &proofs),
                lost: rows.iter().map(lost).collect(),
                is_hand_written: names.contains(&function.name),
                file: request.files[*module].rsplit('/').next().unwrap_or_default(),
                function,
                code: audit::code_of(function, instructions),
                tables: &modules[*module].1,
                uncertain,
                // A library that is not loaded at the start has none of its functions reached.
                bias: biases[*module].unwrap_or(u64::MAX / 2),
                calls: 0,
                hits: Default::default(),
                trials: Vec::new(),
            });
        }
    }

    let (ending, ran_out_of_time) = match Stepper::run(isa, &mut remote, &mut subjects)? {
        Stop::Ended(ending) => (Some(ending), false),
        Stop::Trap => (None, false),
        Stop::OutOfTime => (None, true),
    };
    Ok(Report {
        ending,
        ran_out_of_time,
        functions: subjects.into_iter().map(|subject| conclude(isa, subject)).collect(),
    })
}

/// The places in a function that are called, by their addresses. Code that others only jump into has none.
fn entries(function: &Function, proofs: &Proofs) -> foldhash::HashMap<u64, Entry> {
    let instructions = proofs.section.instructions;
    let mut entries = foldhash::HashMap::default();
    for (&index, activation) in proofs.activations.range(proof::indices(function, instructions)) {
        let reach = activation.paths.states.keys().map(|visit| instructions[visit.index].address).collect();
        let entry =
            Entry { reach, is_irregular: proofs.is_helper(index) && !activation.keeps_convention(proofs.section.isa) };
        entries.insert(instructions[index].address, entry);
    }
    entries
}

fn connect(qemu: &mut Child) -> Result<UnixStream> {
    loop {
        match (UnixStream::connect(SOCKET), qemu.try_wait()?) {
            (Ok(stream), _) => return Ok(stream),
            (Err(_), Some(status)) => bail!("qemu ended before it could be reached: {status}"),
            (Err(_), None) => std::thread::sleep(Duration::from_millis(2)),
        }
    }
}

/// Runs the loader, and returns how far from its own addresses it has put each file.
fn load(remote: &mut Remote, isa: Isa, program: &object::File, names: &[String]) -> Result<Vec<Option<u64>>> {
    const DT_DEBUG: u64 = 21;
    let bias = remote.program_bias()?;
    let word = isa.word() as u64;
    let mut biases = vec![None; names.len()];
    biases[0] = Some(bias);
    if names.len() == 1 {
        return Ok(biases);
    }
    let Some(dynamic) = program.section_by_name(".dynamic") else { return Ok(biases) };

    let entry = (program.entry() & !1).wrapping_add(bias);
    remote.breakpoint(entry, true)?;
    let Stop::Trap = remote.resume(false)? else { bail!("the program could not be loaded") };
    remote.breakpoint(entry, false)?;

    let mut pointer = |address: u64| anyhow::Ok(remote.word(address)?.unwrap_or(0));
    let mut list = 0;
    for tag in (0..dynamic.size()).step_by(2 * word as usize).map(|offset| dynamic.address() + bias + offset) {
        if pointer(tag)? == DT_DEBUG {
            let debug = pointer(tag + word)?;
            list = pointer(debug + word)?;
        }
    }
    // Each link of the loader's list starts with the bias, the path, the dynamic section and the next link.
    let mut loaded = Vec::new();
    while list != 0 {
        loaded.push((pointer(list)?, pointer(list + word)?));
        list = pointer(list + 3 * word)?;
    }
    for (bias, address) in loaded {
        let mut path = Vec::new();
        while let Some(byte) = remote.memory(address + path.len() as u64, 1)?.filter(|byte| byte[0] != 0) {
            path.extend(byte);
        }
        let is_it =
            |name: &String| name.rsplit('/').next().is_some_and(|name| path.ends_with(format!("/{name}").as_bytes()));
        if let Some(index) = names.iter().position(is_it) {
            biases[index] = Some(bias);
        }
    }
    Ok(biases)
}

fn conclude(isa: Isa, mut subject: Subject) -> Stepped {
    let function = subject.function;
    let mut findings = Vec::new();
    for kind in subject.tables.kinds() {
        let trials: Vec<_> = subject.trials.extract_if(.., |(of, _)| *of == kind).map(|(_, trial)| trial).collect();
        let edges::Failures { body, edge } = edges::failures(isa, subject.code, &trials);
        if !body.is_empty() {
            findings.push(findings::wrong(subject.file, kind, function, &body));
        } else if !edge.is_empty() && kind == Kind::Cfi && subject.is_hand_written {
            findings.push(findings::wrong_at_edge(subject.file, function, &edge));
        } else if !edge.is_empty() {
            findings.push(findings::at_edges(&[(
                function.name.clone(),
                findings::first_fault(subject.file, kind, function, &edge),
            )]));
        }
    }

    let has_table = |address| {
        let position = (function.start.0, address);
        // A few instructions may be marked as having no way out, as exidx cannot describe them.
        let is_blind_spot = |kind| {
            kind == Kind::Exidx && subject.tables.cover(function.start) && subject.tables.ends_at(kind, position)
        };
        subject
            .tables
            .kinds()
            .all(|kind| !subject.tables.rules(kind, position, function).is_empty() || is_blind_spot(kind))
    };
    let ran = || subject.hits.keys().copied();
    let offsets = |addresses: Vec<u64>| addresses.into_iter().map(|address| address - function.start.1).collect();
    let real = subject.code.iter().filter(|each| !each.is_padding() || subject.hits.contains_key(&each.address));
    Stepped {
        function: function.name.clone(),
        instructions: offsets(real.map(|each| each.address).collect()),
        ran: offsets(ran().collect()),
        lacks_table: ran().any(|address| !has_table(address)),
        findings,
    }
}
