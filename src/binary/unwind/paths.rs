//! Follows every path from one entry, and finds what is known of the frame at each instruction on them.

use std::collections::BTreeSet;
use std::ops::Range;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::activation::{Activation, Section};
use super::frame::State;
use super::proof;
use super::value::Value;
use crate::binary::arm::{Condition, Flow, OTHER_CONDITION};
use crate::binary::code::Linkage;

const DEEPEST_SUBROUTINE: usize = 4;
/// How often a function is followed again, after finding calls that cannot return.
const ROUNDS: usize = 6;
/// Local subroutines and jump tables multiply the work. Compiled code takes a few visits for each instruction.
const VISITS_FOR_EACH_INSTRUCTION: usize = 400;

/// One way of reaching an instruction. Visits sort by their instructions first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Visit {
    pub index: usize,
    /// The indices of the calls to the local subroutines that it is in.
    returns: Vec<u32>,
    /// A condition that is known to hold.
    pub condition: Option<Condition>,
}

/// A jump that leaves the code which is followed.
#[derive(Clone)]
pub struct Exit {
    pub index: usize,
    pub target: Value,
    /// What holds after it.
    pub state: State,
}

#[derive(Clone, Default)]
pub struct Paths {
    pub states: HashMap<Visit, State>,
    /// Instructions at which the code does what no table can describe, and what that is.
    pub faults: Vec<(usize, String)>,
    /// What holds while each callee runs, and the same for each jump that stands for a call.
    pub calls: HashMap<Visit, State>,
    pub last_calls: HashMap<Visit, State>,
    /// The entries in this section that those lead to.
    pub callees: HashSet<usize>,
    exits: HashMap<Visit, Vec<Exit>>,
    /// Whether some of the code is reached through a table.
    pub has_table: bool,
    /// A jump out of the section with the frame still built, as to a function's cold part.
    pub leaves_unseen: Option<usize>,
}

struct Outcomes {
    may_run: bool,
    may_skip: bool,
}

struct Analysis<'a> {
    section: &'a Section<'a>,
    entry: usize,
    /// The indices of the instructions of the function that the entry lies in.
    own: Range<usize>,
    /// Whether a call within that function is followed as a part of it, with the function's own frame.
    has_subroutines: bool,
    never_return: &'a HashSet<usize>,
    pending: BTreeSet<Visit>,
    paths: Paths,
    visits_left: usize,
}

impl Paths {
    pub fn exits(&self) -> impl Iterator<Item = &Exit> {
        self.exits.values().flatten()
    }

    /// Whether one table can describe each instruction, however it is reached.
    fn is_consistent(&self) -> bool {
        let mut merged: HashMap<usize, State> = HashMap::default();
        for (visit, state) in self.states.iter().filter(|(visit, _)| visit.condition.is_none()) {
            merged.entry(visit.index).or_insert_with(|| state.clone()).meet(state);
        }
        self.faults.is_empty() && merged.values().all(|state| state.rule().is_ok())
    }
}

/// Tables that people write have a local subroutine in its function's frame, so that is tried first.
pub fn follow(section: &Section, entry: usize) -> Paths {
    let paths = follow_in_rounds(section, entry, true);
    let has_subroutines = paths.states.keys().any(|visit| !visit.returns.is_empty());
    if has_subroutines && !paths.is_consistent() { follow_in_rounds(section, entry, false) } else { paths }
}

fn follow_in_rounds(section: &Section, entry: usize, has_subroutines: bool) -> Paths {
    let own = section
        .function_around(entry)
        .map_or(entry..entry + 1, |function| proof::indices(function, section.instructions));
    let is_function = own.start == entry;
    let mut never_return: HashSet<_> =
        own.clone().filter(|&index| (section.is_last_call)(&section.instructions[index])).collect();
    for round in 1.. {
        let mut analysis = Analysis {
            section,
            entry,
            own: own.clone(),
            has_subroutines: has_subroutines && is_function,
            never_return: &never_return,
            pending: BTreeSet::new(),
            paths: Paths::default(),
            visits_left: (own.len() + 100) * VISITS_FOR_EACH_INSTRUCTION,
        };
        analysis.reach(Visit { index: entry, returns: Vec::new(), condition: None }, State::at_entry(section.isa));
        analysis.run();
        if is_function {
            analysis.reach_jump_tables();
        }
        if analysis.visits_left == 0 {
            analysis.paths.faults.push((entry, "it has too many paths to follow".into()));
        }

        let found = analysis.calls_that_never_return();
        if found.is_empty() || round == ROUNDS {
            return analysis.paths;
        }
        never_return.extend(found);
    }
    unreachable!("the last round returns")
}

impl Analysis<'_> {
    fn reach(&mut self, visit: Visit, state: State) {
        let has_changed = match self.paths.states.get_mut(&visit) {
            Some(known) => known.meet(&state),
            None => {
                self.paths.states.insert(visit.clone(), state);
                true
            }
        };
        if has_changed {
            self.pending.insert(visit);
        }
    }

    fn run(&mut self) {
        while let Some(visit) = self.pending.pop_first() {
            if !self.spend(1) {
                break;
            }
            self.visit(visit);
        }
    }

    /// False once the function has taken all the work that it may.
    fn spend(&mut self, visits: usize) -> bool {
        self.visits_left = self.visits_left.saturating_sub(visits);
        self.visits_left > 0
    }

    /// Whether the instruction can be carried out, or passed over.
    fn outcomes(&self, visit: &Visit) -> Outcomes {
        match (self.section.instructions[visit.index].condition, visit.condition) {
            (None, _) => Outcomes { may_run: true, may_skip: false },
            (Some(condition), Some(known)) if condition | 1 == known | 1 => {
                Outcomes { may_run: condition == known, may_skip: condition != known }
            }
            _ => Outcomes { may_run: true, may_skip: true },
        }
    }

    fn visit(&mut self, visit: Visit) {
        let before = self.paths.states[&visit].clone();
        let Outcomes { may_run, may_skip } = self.outcomes(&visit);
        let (instruction, known) = (&self.section.instructions[visit.index], visit.condition);
        let after = before.after(&instruction.effects);
        self.paths.exits.remove(&visit);

        // `popne {r4, lr}` and then `bne` belong together, so the paths stay apart for as long as the conditions go on.
        let split_on = instruction
            .condition
            .filter(|&condition| condition != OTHER_CONDITION && may_run && may_skip && after.rule() != before.rule());
        if may_skip {
            self.fall_through(&visit, split_on.map(|condition| condition ^ 1).or(known), before);
        }
        if !may_run {
            return;
        }

        match instruction.flow {
            Flow::Next | Flow::System => {
                let keeps_condition =
                    !instruction.sets_flags && (instruction.condition.is_some() || instruction.name.starts_with("it"));
                let known = if keeps_condition { split_on.or(known) } else { None };
                self.fall_through(&visit, known, after);
            }
            Flow::Jump(target) => self.jump(&visit, target, after),
            Flow::Call(target) => self.call(&visit, target, after),
            Flow::Through(_) if !instruction.cases.is_empty() => {
                for &case in &instruction.cases {
                    self.jump(&visit, Some(case), after.clone());
                }
            }
            Flow::Through(register) => self.go_to(&visit, after.get(register), after),
            Flow::Unknown if !instruction.is_padding() => {
                self.fault(visit.index, "the disassembler does not know the instruction")
            }
            Flow::Stop | Flow::Unknown => {}
        }
    }

    fn fault(&mut self, index: usize, why: &str) {
        self.paths.faults.push((index, why.into()));
    }

    fn fall_through(&mut self, from: &Visit, known: Option<Condition>, state: State) {
        let (instructions, index) = (self.section.instructions, from.index);
        // A last call, as of `abort`, does not come back to run into what follows it.
        let may_end = || {
            let last = instructions[..=index].iter().rfind(|instruction| !instruction.is_padding());
            last.is_some_and(|last| matches!(last.flow, Flow::Call(_) | Flow::System) && last.condition.is_none())
        };
        let Some(next) = instructions.get(index + 1).filter(|next| next.address == instructions[index].end()) else {
            let limit = self.section.function_around(index).map_or(0, |function| function.limit);
            if instructions[index].end() < limit && !may_end() && !matches!(instructions[index].flow, Flow::Through(_))
            {
                self.fault(index, "it runs on into data");
            }
            return;
        };

        let is_within = self.own.contains(&index) && self.own.contains(&(index + 1));
        if is_within || (index + 1 != self.own.end && self.section.function_from(index + 1).is_none()) {
            self.reach(Visit { index: index + 1, returns: from.returns.clone(), condition: known }, state);
        } else if !may_end() || self.is_known_to_return(index) {
            self.jump(from, Some(next.address), state);
        }
    }

    /// Whether an instruction calls a helper that keeps no convention, and that has been seen to come back.
    fn is_known_to_return(&self, index: usize) -> bool {
        let Flow::Call(Some(target)) = self.section.instructions[index].flow else { return false };
        let callee = self.section.index_of(target).and_then(|entry| self.section.activation(entry));
        callee.is_some_and(|callee| !callee.keeps_convention(self.section.isa))
    }

    fn jump(&mut self, from: &Visit, target: Option<u64>, state: State) {
        let Some(index) = target.and_then(|address| self.section.index_of(address)) else {
            return self.last_call(from, None, state);
        };
        let is_elsewhere = index != self.entry && !(self.own.start + 1..self.own.end).contains(&index);
        if is_elsewhere
            && let Some(function) = self.section.function_from(index)
            && state.is_torn_down()
            && !function.is_part
        {
            match self.section.activation(index) {
                Some(callee) if callee.is_whole() => return self.last_call(from, Some(callee), state),
                // It may make sense with what this one has left in the registers.
                Some(_) if function.linkage == Linkage::Local => {}
                _ => return self.last_call(from, None, state),
            }
        }
        self.reach(Visit { index, returns: from.returns.clone(), condition: None }, state);
    }

    /// A jump to another function, which returns for this one.
    fn last_call(&mut self, from: &Visit, callee: Option<Rc<Activation>>, state: State) {
        let way_back = state.get(self.section.isa.lr());
        let Some(callee) = callee else {
            self.paths.last_calls.insert(from.clone(), state.across_call());
            if state.is_torn_down() || matches!(way_back, Value::Return(_) | Value::Code(_)) {
                self.go_to(from, way_back, state.across_call());
            } else {
                self.paths.leaves_unseen = Some(from.index);
            }
            return;
        };

        self.paths.callees.insert(callee.entry);
        self.paths.last_calls.insert(from.clone(), state.keeping(callee.guarantee().recoverable, 0));
        self.leave_callee(from, &callee, &state);
    }

    /// Goes on at each place at which a callee does. `state` is that in which it was entered.
    fn leave_callee(&mut self, from: &Visit, callee: &Activation, state: &State) {
        let lr = self.section.isa.lr();
        for exit in &callee.exits {
            let (target, after) = (state.meaning_of(exit.target), state.through(&exit.state));
            let is_known = matches!(target, Value::Code(_) | Value::Return(_)) || target == Value::Entry(lr);
            if is_known || self.section.instructions[exit.index].name.starts_with("ret") {
                self.go_to(from, target, after);
            } else {
                // It ends in a call through a pointer that it was given.
                self.go_to(from, after.get(lr), after.across_call());
            }
        }
    }

    fn go_to(&mut self, from: &Visit, target: Value, state: State) {
        let instruction = &self.section.instructions[from.index];
        match target {
            Value::Return(back) => {
                let depth = from.returns.iter().position(|&way| way == back).unwrap_or(from.returns.len());
                let call = Visit { index: back as usize, returns: from.returns[..depth].into(), condition: None };
                self.fall_through(&call, None, state);
            }
            Value::Code(low) if low == instruction.end() as u32 => {
                if !self.never_return.contains(&from.index) {
                    self.fall_through(from, None, state);
                }
            }
            Value::Code(low) => self.jump(from, Some(instruction.address >> 32 << 32 | u64::from(low)), state),
            _ => self.paths.exits.entry(from.clone()).or_default().push(Exit { index: from.index, target, state }),
        }
    }

    fn call(&mut self, from: &Visit, target: Option<u64>, mut state: State) {
        let (isa, instruction) = (self.section.isa, &self.section.instructions[from.index]);
        let target = match instruction.callee.map(|register| state.get(register)) {
            // Some code returns by `blr x30`.
            Some(way_back) if way_back == Value::Entry(isa.lr()) => return self.go_to(from, way_back, state),
            Some(Value::Code(low)) => Some(instruction.address >> 32 << 32 | u64::from(low)),
            _ => target,
        };
        let entry = target.and_then(|address| self.section.index_of(address));

        if let Some(local) = entry
            && self.has_subroutines
            && (self.own.start + 1..self.own.end).contains(&local)
        {
            if from.returns.len() == DEEPEST_SUBROUTINE {
                return self.fault(from.index, "its local subroutines nest too deeply");
            }
            state.set(isa.lr(), Value::Return(from.index as u32));
            let returns = [&from.returns[..], &[from.index as u32]].concat();
            return self.reach(Visit { index: local, returns, condition: None }, state);
        }

        self.paths.callees.extend(entry);
        let usual = state.across_call();
        let way_back = Value::Code(instruction.end() as u32);
        let callee = entry.and_then(|entry| self.section.activation(entry)).filter(|callee| !callee.exits.is_empty());
        match callee {
            Some(callee) if !callee.keeps_convention(isa) || self.relies_on_more(&state, &usual) => {
                state.set(isa.lr(), way_back);
                let guarantee = callee.guarantee();
                // One that gives them back is trusted with the registers while it runs, like any other function.
                let trusted = if callee.keeps_convention(isa) { isa.kept_set() } else { 0 };
                self.paths.calls.insert(from.clone(), state.keeping(guarantee.recoverable | trusted, guarantee.popped));
                self.leave_callee(from, &callee, &state);
            }
            _ => {
                self.paths.calls.insert(from.clone(), usual.clone());
                self.go_to(from, way_back, usual);
            }
        }
    }

    /// Whether the calling convention would lose something that this code, or one of its callers, may need.
    fn relies_on_more(&self, state: &State, usual: &State) -> bool {
        let lost = |state: &State| state.rule().map_or(usize::MAX, |rule| rule.lost().count());
        let is_private =
            self.section.function_from(self.entry).is_none_or(|function| function.linkage == Linkage::Local);
        is_private || lost(usual) > lost(state) || lost(usual) == usize::MAX
    }

    /// A return that does not give the caller back its stack and registers may show that the frame is not as it seemed.
    fn flaws(&self) -> usize {
        let lr = self.section.isa.lr();
        let is_bad = |exit: &&Exit| {
            exit.target == Value::Entry(lr) && (exit.state.depth() != Some(0) || exit.state.changed().next().is_some())
        };
        let is_unsound = |state: &&State| state.rule().is_err() || state.depth().is_some_and(|depth| depth < 0);
        let states = self.paths.states.values().chain(self.paths.exits().map(|exit| &exit.state));
        self.paths.exits().filter(is_bad).count() + states.filter(is_unsound).count()
    }

    /// Code that no branch leads to is reached through a table, from one of the jumps whose target is not known.
    /// That jump is the nearest whose frame the code can tear down.
    fn reach_jump_tables(&mut self) {
        if self.paths.exits().all(|exit| exit.target != Value::Unknown) {
            return;
        }
        let mut reached: HashSet<usize> = self.paths.states.keys().map(|visit| visit.index).collect();
        for index in self.own.clone() {
            if reached.contains(&index) || self.section.instructions[index].is_padding() {
                continue;
            }
            let jumps = self.indirect_jumps(index);
            if jumps.is_empty() {
                break;
            }
            self.reach_from_first_that_fits(index, jumps);
            self.paths.has_table = true;
            if !self.spend(self.paths.states.len() / 8) {
                break;
            }
            reached.extend(self.paths.states.keys().map(|visit| visit.index));
        }
    }

    /// Lists the jumps that may lead to the instruction at `index`: one for each frame, the likeliest first.
    fn indirect_jumps(&self, index: usize) -> Vec<(Visit, State)> {
        let mut jumps = Vec::new();
        for (visit, exits) in &self.paths.exits {
            let unknown = exits.iter().filter(|exit| exit.target == Value::Unknown);
            jumps.extend(unknown.map(|exit| (visit.clone(), exit.state.clone())));
        }
        jumps.sort_by_key(|(visit, state)| {
            (state.is_torn_down(), visit.index > index, visit.index.abs_diff(index), visit.clone())
        });

        let mut seen = HashSet::default();
        jumps.retain(|(_, state)| seen.insert(state.rule()));
        jumps
    }

    /// Tries each jump in turn, and undoes an attempt that adds flaws. The last is kept whatever it adds.
    fn reach_from_first_that_fits(&mut self, index: usize, mut jumps: Vec<(Visit, State)>) {
        let Some((last, last_state)) = jumps.pop() else { return };
        if !jumps.is_empty() {
            let paths_before = self.paths.clone();
            let flaws_before = self.flaws();
            for (jump, state) in jumps {
                self.reach(Visit { index, returns: jump.returns, condition: None }, state);
                self.run();
                if self.flaws() <= flaws_before {
                    return;
                }
                self.paths = paths_before.clone();
            }
        }
        self.reach(Visit { index, returns: last.returns, condition: None }, last_state);
        self.run();
    }

    /// Calls after which the code goes on with another frame. It is reached by a branch, and they never return.
    fn calls_that_never_return(&self) -> Vec<usize> {
        let mut calls = Vec::new();
        for (visit, state) in &self.paths.calls {
            if self.never_return.contains(&visit.index) || self.is_known_to_return(visit.index) {
                continue;
            }
            let Ok(ours) = state.rule() else { continue };
            let Some(next) = self.state_after(visit) else { continue };
            let is_worse = !next.rule().is_ok_and(|met| met.lost().count() <= ours.lost().count());
            if is_worse {
                calls.push(visit.index);
            }
        }
        calls
    }

    /// Returns the state at the next instruction that is no padding.
    fn state_after(&self, visit: &Visit) -> Option<&State> {
        let index = (visit.index + 1..self.own.end).find(|&next| !self.section.instructions[next].is_padding())?;
        self.paths.states.get(&Visit { index, returns: visit.returns.clone(), condition: None })
    }
}
