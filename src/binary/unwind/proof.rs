//! The frame at every instruction of a section's functions, or the instruction that keeps it from being proved.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashSet;

use super::activation::{Activation, Section};
use super::frame::{Loss, State};
use super::paths::{Exit, Visit};
use super::rule::Rule;
use super::value::Value;
use crate::binary::arm::{Flow, Instruction, Isa};
use crate::binary::code::{Function, Linkage};

pub struct Row<'a> {
    pub instruction: &'a Instruction,
    pub state: State,
    pub rule: Rc<Rule>,
    pub is_call: bool,
    /// Whether the frame depends on the flags, as after a conditional `pop`. The rule is for the path that stays.
    pub is_uncertain: bool,
}

/// In order. Instructions that nothing reaches have no row.
pub type Proof<'a> = Result<Vec<Row<'a>>, String>;

pub fn indices(function: &Function, instructions: &[Instruction]) -> Range<usize> {
    let before = |address| instructions.partition_point(|instruction| instruction.address < address);
    before(function.start.1)..before(function.limit)
}

/// "+0x1c, `pop {r4, pc}`"
pub fn location(function: &Function, instruction: &Instruction) -> String {
    format!("+{:#x}, `{}`", instruction.address.wrapping_sub(function.start.1), instruction.text)
}

/// What the paths from all the entries of a section show together.
pub struct Proofs<'a> {
    pub section: Section<'a>,
    /// Those that can really happen, by their entries.
    pub activations: BTreeMap<usize, Rc<Activation>>,
    /// The entries that code of this section calls.
    pub called: HashSet<usize>,
    /// Functions may share code, and a table there must hold for all who come by. These are sorted, so that the states
    /// of one instruction lie together, each with whether a callee is running.
    arrivals: Vec<(Visit, State, bool)>,
    /// By the index of an instruction: why no table may be written for the function that it lies in.
    faults: BTreeMap<usize, String>,
}

/// The functions are all of one section.
pub fn prove<'a>(
    isa: Isa,
    functions: &'a [Function],
    instructions: &'a [Instruction],
    is_last_call: &'a dyn Fn(&Instruction) -> bool,
) -> Proofs<'a> {
    let section = Section::new(isa, functions, instructions, is_last_call);
    let (activations, called) = real_activations(&section);

    let mut arrivals = Vec::new();
    for paths in activations.values().map(|activation| &activation.paths) {
        // A call's rule is used while the callee runs.
        let arrival = |(visit, state): (&Visit, &State)| {
            let is_call = matches!(instructions[visit.index].flow, Flow::Call(_));
            let in_call = if is_call { paths.calls.get(visit) } else { None };
            (visit.clone(), in_call.unwrap_or(state).clone(), in_call.is_some())
        };
        arrivals.extend(paths.states.iter().map(arrival));
    }
    arrivals.sort_by(|a, b| a.0.cmp(&b.0));

    let mut proofs = Proofs { section, activations, called, arrivals, faults: BTreeMap::new() };
    for activation in proofs.activations.values() {
        if let Some((index, why)) = proofs.fault_of(activation) {
            let why = format!("at {}, {why}", proofs.location(index, activation.entry));
            proofs.faults.entry(activation.entry).or_insert(why);
        }
    }
    proofs
}

/// Leaves out a private function that is only ever jumped to with a frame: by itself, it makes no sense.
fn real_activations(section: &Section) -> (BTreeMap<usize, Rc<Activation>>, HashSet<usize>) {
    let entries =
        section.functions.iter().filter(|each| !each.is_part).filter_map(|each| section.index_of(each.start.1));
    let all: Vec<_> = entries.filter_map(|entry| section.activation(entry)).collect();

    let mut shared = HashSet::default();
    for activation in &all {
        let own = section.function_from(activation.entry).map_or(0..0, |own| indices(own, section.instructions));
        shared.extend(activation.paths.states.keys().map(|visit| visit.index).filter(|index| !own.contains(index)));
    }
    let is_interior = |activation: &Activation| {
        let is_local = section.function_from(activation.entry).is_some_and(|own| own.linkage == Linkage::Local);
        is_local && shared.contains(&activation.entry) && !activation.is_whole()
    };

    let mut pending: Vec<_> = all.into_iter().filter(|activation| !is_interior(activation)).collect();
    let (mut real, mut called) = (BTreeMap::new(), HashSet::default());
    while let Some(activation) = pending.pop() {
        if real.insert(activation.entry, activation.clone()).is_none() {
            let new = activation.paths.callees.iter().filter(|&&entry| called.insert(entry));
            pending.extend(new.filter_map(|&entry| section.activation(entry)));
        }
    }
    (real, called)
}

impl<'a> Proofs<'a> {
    /// The same as `location`, with its function's name if that is not the one around the instruction at `from`.
    pub fn location(&self, index: usize, from: usize) -> String {
        let instruction = &self.section.instructions[index];
        let Some(function) = self.section.function_around(index) else {
            return format!("{:#x}, `{}`", instruction.address, instruction.text);
        };
        let is_own = self.section.function_around(from).is_some_and(|own| own.start == function.start);
        let name = if is_own { String::new() } else { format!("`{}`", function.name) };
        name + &location(function, instruction)
    }

    /// Whether only code of this section can call it, so that it needs no convention.
    pub fn is_helper(&self, entry: usize) -> bool {
        self.called.contains(&entry)
            && self.section.function_from(entry).is_none_or(|own| own.linkage == Linkage::Local)
    }

    /// A stack pointer that the caller does not get back shows that the frame is not as it seemed, unless that caller is
    /// known, and has been followed with it.
    fn fault_of(&self, activation: &Activation) -> Option<(usize, String)> {
        let paths = &activation.paths;
        let mut faults = paths.faults.clone();
        if !self.is_helper(activation.entry) || activation.exits.is_empty() {
            let is_above = |state: &State| state.depth().is_some_and(|depth| depth < 0);
            for (visit, state) in &paths.states {
                let instruction = &self.section.instructions[visit.index];
                let may_run = instruction.condition.is_none()
                    || visit.condition.is_none_or(|known| Some(known ^ 1) != instruction.condition);
                let moves_sp = instruction.effects.iter().any(|effect| effect.target() == Some(self.section.isa.sp()));
                if moves_sp && may_run && !is_above(state) && is_above(&state.after(&instruction.effects)) {
                    faults.push((visit.index, "it pops more than it has pushed".into()));
                }
            }
            let returns = paths.exits().filter(|exit| exit.target == Value::Entry(self.section.isa.lr()));
            for exit in returns.filter(|exit| exit.state.depth() != Some(0) && exit.state.rule().is_ok()) {
                faults.push((exit.index, "it returns with the stack pointer somewhere else than it found it".into()));
            }
        }
        // Nothing calls it, and it does not leave as a function does, so its frame at the start is anyone's guess.
        let is_local = self.section.function_from(activation.entry).is_some_and(|own| own.linkage == Linkage::Local);
        if is_local && !self.called.contains(&activation.entry) {
            let is_foreign = |exit: &&Exit| {
                matches!(exit.target, Value::Passed(_)) || (exit.target == Value::Unknown && exit.state.rule().is_err())
            };
            for exit in paths.exits().filter(is_foreign) {
                faults.push((
                    exit.index,
                    "it leaves by a frame that it did not build, as if it had been jumped to".into(),
                ));
            }
        }
        faults.into_iter().min()
    }

    pub fn of(&self, function: &Function) -> Proof<'a> {
        let instructions = self.section.instructions;
        let own = indices(function, instructions);
        if instructions.get(own.start).is_none_or(|first| first.address != function.start.1) {
            return Err("it does not start with an instruction".into());
        }
        let first = self.arrivals.partition_point(|(visit, ..)| visit.index < own.start);
        let end = self.arrivals.partition_point(|(visit, ..)| visit.index < own.end);
        if first == end || self.arrivals[first].0.index != own.start {
            return Err("it is a part of another function, and is entered with that one's frame".into());
        }

        let mut rows: Vec<Row> = Vec::new();
        for arrivals in self.arrivals[first..end].chunk_by(|(a, ..), (b, ..)| a.index == b.index) {
            let index = arrivals[0].0.index;
            let instruction = &instructions[index];
            if instruction.flow == Flow::Call(None) && instruction.text.contains(OUTLINED) {
                return Err(format!(
                    "at {}, it calls a piece of itself, which may change its frame",
                    location(function, instruction)
                ));
            }
            rows.push(row(instruction, arrivals).map_err(|loss| self.explain(index, loss))?);
        }

        // What is wrong from one entry on is wrong for all the code that this reaches.
        let reaches = |entry: &usize| {
            own.contains(entry) || self.activations[entry].paths.states.keys().any(|visit| own.contains(&visit.index))
        };
        let mut faults = self.faults.range(own.clone()).chain(&self.faults);
        match faults.find(|(entry, _)| reaches(entry)) {
            Some((entry, why)) if own.contains(entry) => Err(why.clone()),
            Some((entry, why)) => {
                let name = self.section.function_around(*entry).map_or("other code", |other| &other.name);
                Err(format!("`{name}` runs through it, and there {why}"))
            }
            None => Ok(rows),
        }
    }

    /// Names the instruction at which the frame was lost, on a path to one that has no rule.
    fn explain(&self, failed: usize, loss: Loss) -> String {
        let lr = self.section.isa.name(self.section.isa.lr());
        let (lost, remedy) = match loss {
            Loss::Frame => {
                ("no register or slot shows where the frame is", "keep a copy of sp in a register that it saves".into())
            }
            Loss::ReturnAddress => {
                ("the return address is in no known place", format!("save {lr} on the stack before that"))
            }
        };

        let has_failed = |visit: &Visit, state: &State| visit.index == failed && state.rule().is_err();
        let fails = |each: &&Rc<Activation>| {
            each.paths.states.iter().chain(&each.paths.calls).any(|(visit, state)| has_failed(visit, state))
        };
        let Some(Activation { paths, .. }) = self.activations.values().find(fails).map(|found| &**found) else {
            let place = self.location(failed, failed);
            return format!(
                "at {place}, code meets that has come with different frames, so {lost}; give each a copy of it, or {remedy}"
            );
        };

        let breaks = |(visit, state): (&Visit, &State)| {
            let after = paths
                .calls
                .get(visit)
                .cloned()
                .unwrap_or_else(|| state.after(&self.section.instructions[visit.index].effects));
            let is_exit = matches!(self.section.instructions[visit.index].flow, Flow::Through(_));
            if state.rule().is_ok() && after.rule().err() == Some(loss) && !is_exit { Some(visit.index) } else { None }
        };
        match paths.states.iter().filter_map(breaks).min_by_key(|&index| (index > failed, index.abs_diff(failed))) {
            Some(index) => format!("after {}, {lost}; {remedy}", self.location(index, failed)),
            None => {
                let first =
                    paths.states.iter().filter(|(_, state)| state.rule().is_err()).map(|(visit, _)| visit.index).min();
                format!(
                    "at {}, paths meet that have different frames, so {lost}; {remedy}",
                    self.location(first.unwrap_or(failed), failed)
                )
            }
        }
    }
}

/// At `-Oz`, clang moves repeated instructions into functions that keep no calling convention.
pub const OUTLINED: &str = "OUTLINED_FUNCTION_";

fn row<'a>(instruction: &'a Instruction, arrivals: &[(Visit, State, bool)]) -> Result<Row<'a>, Loss> {
    let is_call = arrivals.iter().any(|(.., is_call)| *is_call);
    let mut state = arrivals[0].1.clone();
    for (_, other, _) in &arrivals[1..] {
        state.meet(other);
    }

    // Two paths that each hold under a condition may disagree. The deeper frame is that of the path that stays.
    let mut is_uncertain = false;
    if let [(first, one, _), (second, other, _)] = arrivals
        && first.condition.is_some()
        && second.condition.is_some()
        && !is_call
        && state.rule().is_err()
    {
        state = std::cmp::max_by_key(one, other, |state| state.depth().unwrap_or(i32::MAX)).clone();
        is_uncertain = true;
    }

    let rule = state.rule()?;
    Ok(Row { instruction, state, rule, is_call, is_uncertain })
}
