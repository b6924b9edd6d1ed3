//! Where a table may be wrong and still be as good as a compiler's: before the frame is built, and after its teardown.

use foldhash::{HashMap, HashSet};

use super::rule::Rule;
use crate::binary::arm::{Effect, Flow, Instruction, Isa, Source};

/// A table's rule at one instruction, held against the truth.
pub struct Trial<'a> {
    pub instruction: &'a Instruction,
    /// Nothing, where the table ends the unwinding.
    pub table: Option<&'a Rule>,
    /// How far the stack pointer had moved.
    pub depth: i64,
    pub is_uncertain: bool,
    /// What was wrong.
    pub fault: Option<String>,
}

/// The trials that failed, by where in the function they lie.
#[derive(Default)]
pub struct Failures<'a, 't> {
    pub body: Vec<&'t Trial<'a>>,
    pub edge: Vec<&'t Trial<'a>>,
}

/// `code` is that of the function which the trials are of.
pub fn failures<'a, 't>(isa: Isa, code: &[Instruction], trials: &'t [Trial<'a>]) -> Failures<'a, 't> {
    if trials.iter().all(|trial| trial.fault.is_none()) {
        return Failures::default();
    }

    let mut deepest_right: HashMap<Option<&Rule>, i64> = HashMap::default();
    for trial in trials.iter().filter(|trial| trial.fault.is_none()) {
        let deepest = deepest_right.entry(trial.table).or_insert(trial.depth);
        *deepest = trial.depth.max(*deepest);
    }

    let edges = prologues_and_epilogues(isa, code);
    let is_in_body = |trial: &&Trial| {
        let is_unbuilt = deepest_right.get(&trial.table).is_some_and(|&deepest| trial.depth < deepest);
        let is_call = matches!(trial.instruction.flow, Flow::Call(_));
        is_call || !(is_unbuilt || trial.is_uncertain || edges.contains(&trial.instruction.address))
    };
    let (body, edge) = trials.iter().filter(|trial| trial.fault.is_some()).partition(is_in_body);
    Failures { body, edge }
}

/// In each stretch without a branch: up to its last step in building the frame, and past its first in tearing it down.
fn prologues_and_epilogues(isa: Isa, code: &[Instruction]) -> HashSet<u64> {
    let mut edges = HashSet::default();
    for stretch in code.split_inclusive(|instruction| !matches!(instruction.flow, Flow::Next | Flow::System)) {
        let ends_function = stretch.last().is_some_and(|last| match last.flow {
            Flow::Through(_) => true,
            Flow::Jump(_) => last.condition.is_none(),
            _ => false,
        });
        // What is pushed and popped again within the stretch is its body.
        let teardown = stretch.iter().position(|each| tears_down_frame(isa, each)).unwrap_or(stretch.len());
        // Before a tail call, arm64e takes the signature off the return address, and branches to test the result.
        let authenticates = |each: &Instruction| each.effects.iter().any(|effect| matches!(effect, Effect::Sign(_)));
        let leaves = ends_function || stretch[teardown..].iter().any(authenticates);
        let last_setup = (0..teardown).rfind(|&at| builds_frame(isa, &stretch[at], &stretch[..at]));
        let prologue = last_setup.map_or(0, |last| last + 1);
        let epilogue = if leaves { (teardown + 1).min(stretch.len()) } else { stretch.len() };
        edges.extend(stretch[..prologue].iter().chain(&stretch[epilogue..]).map(|instruction| instruction.address));
    }
    edges
}

fn lowers_sp(isa: Isa, effect: &Effect) -> bool {
    let sp = isa.sp();
    match *effect {
        Effect::Add(to, Source::Register(from), Source::Number(step)) => to == sp && from == sp && step < 0,
        Effect::Subtract(to, Source::Register(from), _) => to == sp && from == sp,
        _ => false,
    }
}

fn aligns_sp(isa: Isa, instruction: &Instruction) -> bool {
    ["and", "bic"].contains(&&*instruction.name) && instruction.effects.contains(&Effect::Clobber(isa.sp()))
}

fn builds_frame(isa: Isa, instruction: &Instruction, before: &[Instruction]) -> bool {
    let sp = isa.sp();
    let is_written = |saved| before.iter().flat_map(|each| &each.effects).any(|each| each.target() == Some(saved));
    let is_on_stack = instruction.effects.first() == Some(&Effect::Address(sp));
    let follows_alignment = before.last().is_some_and(|last| aligns_sp(isa, last));
    instruction.effects.iter().any(|effect| match *effect {
        Effect::Store(Some(saved), ..) => {
            is_on_stack && !is_written(saved) && (saved == isa.lr() || isa.kept().any(|kept| kept == saved))
        }
        Effect::Add(to, Source::Register(from), _) | Effect::Subtract(to, Source::Register(from), _)
            if isa.frame_pointers().contains(&to) =>
        {
            from == sp || from == 12
        }
        // clang keeps the aligned stack pointer in a register of its own.
        Effect::Add(_, Source::Register(from), _) if from == sp && follows_alignment => true,
        _ => lowers_sp(isa, effect) || aligns_sp(isa, instruction),
    })
}

fn tears_down_frame(isa: Isa, instruction: &Instruction) -> bool {
    let pointers = isa.frame_pointers();
    instruction.effects.iter().any(|effect| match *effect {
        Effect::Add(to, Source::Register(from), Source::Number(1..)) if to == from && pointers.contains(&to) => true,
        // clang's CFI still counts from x29 after that is reloaded.
        Effect::Load(to, ..) if isa == Isa::Arm64 && pointers.contains(&to) => true,
        _ => effect.target() == Some(isa.sp()) && !lowers_sp(isa, effect) && !aligns_sp(isa, instruction),
    })
}
