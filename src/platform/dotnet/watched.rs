//! The report of `watcher.c`, and what it means.

use super::refusal::{self, own_frame};
use crate::model::units::MIB;
use crate::model::{
    Cell, Clause, Code, Finding, INTERPRETER_POOLS, JitCause, Key, POOLS, PoolUse, Runtime, Usage, regex,
};
use crate::platform::native::preloaded::{take_text, take_words};

/// The collector's default. The cap covers it, but the collector's own figure does not.
pub const NURSERY: u64 = 4 * MIB;
const TEXT_LENGTH: usize = 4096;
/// Those of Mono 6.8 and 6.12.
const KNOWN_IMAGE_VERSIONS: [u64; 2] = [171, 172];

pub struct MonoReport {
    image_version: u64,
    peak_heap: u64,
    pub ran_out_of_memory: bool,
    pools: [PoolUse; 4],
    interpreter_pools: [PoolUse; 2],
    needed_jit: String,
    unseen_generic: String,
    at_abort: String,
}

impl MonoReport {
    /// Gives nothing if Mono never called the watcher.
    pub fn read(mut bytes: &[u8]) -> Option<Self> {
        let [has_started, image_version, peak_heap, ran_out_of_memory] = take_words(&mut bytes)?;
        let figures = take_words::<18>(&mut bytes)?;
        let pool = |at: usize| PoolUse { used: figures[at], limit: figures[at + 1], bytes_each: figures[at + 2] };
        let needed_jit = take_text(&mut bytes, TEXT_LENGTH)?;
        let unseen_generic = take_text(&mut bytes, TEXT_LENGTH)?;
        let at_abort = take_text(&mut bytes, TEXT_LENGTH)?;

        if has_started == 0 {
            return None;
        }
        Some(Self {
            image_version,
            peak_heap,
            ran_out_of_memory: ran_out_of_memory != 0,
            pools: [0, 3, 6, 9].map(pool),
            interpreter_pools: [12, 15].map(pool),
            needed_jit,
            unseen_generic,
            at_abort,
        })
    }

    pub fn usage(&self, cell: &Cell) -> Usage {
        let mut usage = Usage { heap: Some(self.peak_heap + NURSERY), ..Usage::default() };
        if cell.settings.is_full_aot() && KNOWN_IMAGE_VERSIONS.contains(&self.image_version) {
            usage.pools = Some(self.pools);
        }
        usage
    }

    /// Of a run that ended well: warnings of pools that are nearly full, or could not be counted.
    pub fn pool_warnings(&self, cell: &Cell) -> Vec<Finding> {
        if !cell.settings.is_full_aot() {
            return Vec::new();
        }
        let Some(pools) = self.usage(cell).pools else {
            let why = match self.image_version {
                0 => "the core library's image was not found at the end of the run".into(),
                version => format!("Mono's images have version {version}, which cannot be read"),
            };
            let unknown =
                Finding::warning(Code::NotEnforced, format!("the pools held, but their use was not counted: {why}"));
            return vec![unknown.setting(Clause::Trampolines).fix("use Mono 6.8 or 6.12")];
        };

        let mut warnings = Vec::new();
        for (kind, pool) in POOLS.iter().zip(pools) {
            if !PoolUse::has_room(pool.used, pool.limit) {
                let message = format!("it used {} {} trampolines, over 90% of the pool", pool.used, kind.name());
                warnings.push(cell.exceeded(Finding::warning(Code::TrampolinesExhausted, message), kind.key, None));
            }
        }
        for (kind, pool) in INTERPRETER_POOLS.iter().zip(self.interpreter_pools) {
            if !PoolUse::has_room(pool.used, pool.limit) {
                let message =
                    format!("it used {} of the interpreter's {} {} trampolines", pool.used, pool.limit, kind.name);
                warnings.push(
                    Finding::warning(Code::TrampolinesExhausted, message).setting(Key::Interpreter).fix(kind.remedy),
                );
            }
        }
        warnings
    }

    /// `printed` has the runtime's last words, where it gave up without an exception.
    pub fn jit_required(&self, printed: &str, cell: &Cell) -> Vec<Finding> {
        if cell.settings.runtime() == Runtime::Mono {
            return Vec::from_iter(self.refused_by_mono(printed, cell));
        }
        let refused = |text: &String| {
            let mut lines = text.lines();
            refusal::finding(lines.next()?, own_frame(lines), cell)
        };
        [&self.unseen_generic, &self.needed_jit].into_iter().filter_map(refused).collect()
    }

    fn refused_by_mono(&self, printed: &str, cell: &Cell) -> Option<Finding> {
        let rules = cell.settings.aot_rules()?;
        let refusal = regex("Attempting to JIT compile method '(.*?)' while running");
        let mut lines = self.needed_jit.lines();
        let (method, caller) = match lines.next() {
            Some(words) => (refused_method(words), own_frame(lines)),
            None => (refusal.captures(printed)?.get(1)?.as_str(), None),
        };
        let from = caller.map(|caller| format!(", called from `{caller}`")).unwrap_or_default();
        let message = format!("it needs the JIT for `{method}`{from}");
        Some(
            Finding::error(Code::JitRequired, message)
                .symbol(method)
                .setting(Key::AotOnly)
                .fix(rules.remedy_of_run(JitCause::of(method))),
        )
    }

    /// The method that was running when a pool ran out.
    pub fn running_at_abort(&self) -> Option<String> {
        own_frame(self.at_abort.lines())
    }
}

/// The method in the runtime's refusal. The watcher cuts a long refusal short, and it still counts.
fn refused_method(refusal: &str) -> &str {
    let rest = refusal.split_once("method '").map_or(refusal, |(_, rest)| rest);
    rest.split_once("' while running").map_or(rest, |(method, _)| method)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_that_was_cut_short_still_names_its_method() {
        let whole = "Attempting to JIT compile method 'Game:Run ()' while running in aot-only mode.";
        assert_eq!(refused_method(whole), "Game:Run ()");
        assert_eq!(refused_method("Attempting to JIT compile method 'Game:Ru"), "Game:Ru");
    }
}
