//! Stops at the instructions of some functions, and compares what their tables say with what the calls began with.
//!
//! Each instruction has a breakpoint until it has been looked at a few times, so a long loop runs at full speed.

use anyhow::Result;
use foldhash::{HashMap, HashSet};

use super::remote::{Remote, Stop};
use crate::binary::arm::{D8, Flow, Instruction, Isa};
use crate::binary::code::Function;
use crate::binary::unwind::Kind;
use crate::binary::unwind::edges::Trial;
use crate::binary::unwind::frame::Registers;
use crate::binary::unwind::present::Present;
use crate::binary::unwind::rule::{Place, Rule, Via};
use crate::model::listing;

const HITS_AT_EACH_INSTRUCTION: u32 = 3;
const CALLS_OF_EACH_FUNCTION: u32 = 500;

/// A place that is called.
pub struct Entry {
    /// The addresses of all that runs from there on, in its own frame.
    pub reach: HashSet<u64>,
    /// Whether it may leave the stack pointer elsewhere than it found it.
    pub is_irregular: bool,
}

pub struct Subject<'a> {
    pub file: &'a str,
    pub function: &'a Function,
    pub code: &'a [Instruction],
    pub tables: &'a Present,
    /// Instructions at which the frame depends on the flags.
    pub uncertain: HashSet<u64>,
    pub entries: HashMap<u64, Entry>,
    /// By address: the registers that it has changed without saving them, which no table can find.
    pub lost: HashMap<u64, Registers>,
    pub is_hand_written: bool,
    pub bias: u64,
    pub calls: u32,
    pub hits: HashMap<u64, u32>,
    pub trials: Vec<(Kind, Trial<'a>)>,
}

/// A call that has yet to return.
struct Call {
    subject: usize,
    entry: u64,
    registers: Vec<u64>,
}

pub struct Stepper<'a, 's> {
    isa: Isa,
    remote: &'s mut Remote,
    subjects: &'s mut [Subject<'a>],
    /// By address in the run: a subject, and one of its instructions.
    places: HashMap<u64, (usize, &'a Instruction)>,
    breakpoints: HashSet<u64>,
    calls: Vec<Call>,
}

impl<'a, 's> Stepper<'a, 's> {
    pub fn run(isa: Isa, remote: &'s mut Remote, subjects: &'s mut [Subject<'a>]) -> Result<Stop> {
        let mut places = HashMap::default();
        for (index, subject) in subjects.iter().enumerate() {
            for instruction in subject.code {
                places.insert(instruction.address.wrapping_add(subject.bias), (index, instruction));
            }
        }
        let mut stepper = Self { isa, remote, subjects, places, breakpoints: HashSet::default(), calls: Vec::new() };
        let all: Vec<_> = stepper.places.keys().copied().collect();
        stepper.update(all)?;

        while !stepper.breakpoints.is_empty() {
            let pc = stepper.handle_stop()?;
            let is_in_the_way = stepper.breakpoints.remove(&pc);
            if is_in_the_way {
                stepper.remote.breakpoint(pc, false)?;
            }
            match stepper.remote.resume(is_in_the_way)? {
                Stop::Trap => stepper.update([pc])?,
                other => return Ok(other),
            }
        }
        // There is nothing more to learn from this run.
        Ok(Stop::Trap)
    }

    fn return_address(&self, call: &Call) -> u64 {
        call.registers[usize::from(self.isa.lr())] & !1
    }

    fn has_ended(&self, call: &Call, sp: u64, pc: u64) -> bool {
        let entry_sp = call.registers[usize::from(self.isa.sp())];
        let caller = &self.subjects[call.subject];
        let entry = &caller.entries[&call.entry];
        let is_within = entry.reach.contains(&pc.wrapping_sub(caller.bias));
        if entry.is_irregular {
            // It may return anywhere, so it has ended once other code runs that it has not called.
            let is_entered = self.entry_at(pc).is_some() && sp <= entry_sp;
            return pc == self.return_address(call) || !(is_within || is_entered);
        }
        // A `longjmp` leaves calls without returning from them.
        sp > entry_sp || (sp == entry_sp && pc == self.return_address(call))
    }

    fn entry_at(&self, pc: u64) -> Option<(usize, u64)> {
        let &(index, instruction) = self.places.get(&pc)?;
        if self.subjects[index].entries.contains_key(&instruction.address) {
            Some((index, instruction.address))
        } else {
            None
        }
    }

    /// Code that is called may also be run into, or looped back to.
    fn is_new_call(&self, index: usize, address: u64, registers: &[u64]) -> bool {
        let way_back = registers[usize::from(self.isa.lr())] & !1;
        let Some(running) = self.calls.last() else { return true };
        let (subject, sp) = (&self.subjects[running.subject], usize::from(self.isa.sp()));
        let is_in_reach =
            subject.bias == self.subjects[index].bias && subject.entries[&running.entry].reach.contains(&address);
        let calls_it = |size| {
            let before = self.places.get(&way_back.wrapping_sub(size));
            before.is_some_and(|(_, instruction)| instruction.flow == Flow::Call(Some(address)))
        };
        let is_same_call = way_back == self.return_address(running) && registers[sp] == running.registers[sp];
        !is_in_reach || (!is_same_call && (calls_it(4) || running.entry == address))
    }

    fn is_wanted(&self, address: u64) -> bool {
        self.places.get(&address).is_some_and(|&(index, instruction)| self.needs_more_hits(index, instruction))
            || self.calls.iter().any(|call| self.return_address(call) == address)
    }

    fn needs_more_hits(&self, index: usize, instruction: &Instruction) -> bool {
        let subject = &self.subjects[index];
        let is_followed = subject.calls < CALLS_OF_EACH_FUNCTION;
        if subject.entries.contains_key(&instruction.address) {
            return is_followed;
        }
        let is_live = is_followed || self.calls.iter().any(|call| call.subject == index);
        is_live && subject.hits.get(&instruction.address).is_none_or(|&hits| hits < HITS_AT_EACH_INSTRUCTION)
    }

    fn update(&mut self, addresses: impl IntoIterator<Item = u64>) -> Result<()> {
        for address in addresses {
            let is_wanted = self.is_wanted(address);
            let has_changed =
                if is_wanted { self.breakpoints.insert(address) } else { self.breakpoints.remove(&address) };
            if has_changed {
                self.remote.breakpoint(address, is_wanted)?;
            }
        }
        Ok(())
    }

    /// Takes in where the program has stopped, and returns that.
    fn handle_stop(&mut self) -> Result<u64> {
        let (registers, pc) = self.remote.registers()?;
        let sp = registers[usize::from(self.isa.sp())];
        let mut changed = vec![pc];
        while let Some(call) = self.calls.last()
            && self.has_ended(call, sp, pc)
        {
            let subject = &self.subjects[call.subject];
            if subject.calls >= CALLS_OF_EACH_FUNCTION {
                changed.extend(subject.code.iter().map(|each| each.address.wrapping_add(subject.bias)));
            }
            changed.push(self.return_address(call));
            self.calls.pop();
        }

        if let Some(&(index, instruction)) = self.places.get(&pc) {
            if let Some((_, entry)) = self.entry_at(pc)
                && self.subjects[index].calls < CALLS_OF_EACH_FUNCTION
                && self.is_new_call(index, entry, &registers)
            {
                self.subjects[index].calls += 1;
                let call = Call { subject: index, entry, registers: self.remote.with_doubles(registers.clone())? };
                changed.push(self.return_address(&call));
                self.calls.push(call);
            }
            // Past its last call that is followed, a function may be running inside one of another's.
            let is_followed = self.calls.last().is_some_and(|call| {
                let caller = &self.subjects[call.subject];
                let is_in_reach = caller.bias == self.subjects[index].bias
                    && caller.entries[&call.entry].reach.contains(&instruction.address);
                call.subject == index || is_in_reach
            });
            if is_followed && let Some(truth) = self.calls.last().map(|call| call.registers.clone()) {
                self.compare(index, instruction, registers, &truth)?;
            }
        }
        self.update(changed)?;
        Ok(pc)
    }

    fn compare(&mut self, index: usize, instruction: &'a Instruction, core: Vec<u64>, truth: &[u64]) -> Result<()> {
        let hits = self.subjects[index].hits.entry(instruction.address).or_default();
        *hits += 1;
        if *hits > HITS_AT_EACH_INSTRUCTION {
            return Ok(());
        }

        let now = &self.remote.with_doubles(core)?;
        let Subject { function, tables, .. } = self.subjects[index];
        let sp = usize::from(self.isa.sp());
        let lost = self.subjects[index].lost.get(&instruction.address).copied().unwrap_or(0);
        let depth = truth[sp].wrapping_sub(now[sp]) as i64;
        for kind in tables.kinds() {
            let mut verdicts = Vec::new();
            for rule in tables.rules(kind, (function.start.0, instruction.address), function) {
                verdicts.push((self.mismatch(rule, now, truth, lost)?, rule));
            }
            if let Some((fault, table)) = verdicts.into_iter().min_by_key(|(fault, _)| fault.is_some()) {
                let subject = &mut self.subjects[index];
                let is_uncertain = subject.uncertain.contains(&instruction.address);
                subject.trials.push((kind, Trial { instruction, table: Some(table), depth, is_uncertain, fault }));
            }
        }
        Ok(())
    }

    fn mismatch(&mut self, rule: &Rule, now: &[u64], truth: &[u64], lost: Registers) -> Result<Option<String>> {
        let isa = self.isa;
        let of = |registers: &[u64], register: u8| registers.get(usize::from(register)).copied();
        let base = of(now, rule.base).unwrap_or(0);
        let base = match rule.via {
            None => base,
            Some(Via::Load(at)) => self.remote.word(base.wrapping_add_signed(at.into()))?.unwrap_or(0),
            Some(Via::Plus(other)) => base.wrapping_add(of(now, other).unwrap_or(0)),
        };
        let stack = base.wrapping_add_signed(rule.offset.into());
        let error = stack.wrapping_sub(truth[usize::from(isa.sp())]) as i64;
        if error != 0 {
            return Ok(Some(format!(
                "gave a stack pointer that was {} bytes too {}",
                error.unsigned_abs(),
                if error < 0 { "low" } else { "high" }
            )));
        }

        let mut wrong = Vec::new();
        for register in [isa.lr()].into_iter().chain(isa.kept().filter(|register| lost >> register & 1 == 0)) {
            let size = if register < D8 { isa.word() as usize } else { 8 };
            let found = match rule.place(register) {
                Place::Slot(offset) => self.remote.number(stack.wrapping_add_signed(offset.into()), size)?,
                Place::Register(holder) => of(now, holder),
                Place::Lost => continue,
            };
            // A signature takes the upper bits of a return address.
            let compared = if register == isa.lr() { (1 << 48) - 1 } else { u64::MAX };
            if found.map(|found| found & compared) != of(truth, register).map(|true_value| true_value & compared) {
                wrong.push(isa.name(register));
            }
        }
        if wrong.is_empty() {
            return Ok(None);
        }
        Ok(Some(format!("gave wrong values for {}", listing(wrong))))
    }
}
