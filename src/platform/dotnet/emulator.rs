//! Assemblies and their images on the Mono runtime for the device's architecture.

use std::sync::Arc;
use std::time::Duration;

use super::builtins::CompiledAhead;
use super::watched::{MonoReport, NURSERY};
use super::{Managed, RUN_FAILURES};
use crate::engine::{Arg, Command, File, Outcome};
use crate::host::{Finder, Mono, Qemu};
use crate::model::units::GIB;
use crate::model::{
    Arch, Cell, Code, Failures, Finding, Findings, Gap, INTERPRETER_POOLS, Key, LEAST_MONO_HEAP, Limit, Named, POOLS,
    Run, Runtime, Usage,
};
use crate::platform::Product;
use crate::platform::emulator::{self, Emulator, Observation, TIMEOUT, TIMEOUT_UNDER_QEMU, not_enforced, with_run_env};
use crate::platform::native;
use crate::platform::native::preloaded::{self, ProcessReport};

const GC_PARAMETERS: &str = "MONO_GC_PARAMS";
const CRASH_REPORT_RULE: &str = "=================================================================";

struct MonoEmulator {
    mono: Mono,
    qemu: Option<Qemu>,
    name: String,
}

pub fn find(cell: &Cell, finder: &mut Finder) -> Result<Arc<dyn Emulator>, Findings> {
    let arch = super::arch(cell);
    let mono = Mono::find(finder, arch);
    // The JIT for x86_64 needs `MAP_32BIT`, which qemu-user does not honour.
    let runs_directly = arch == Arch::X86_64 && arch.is_host() && !cell.settings.is_full_aot();
    let qemu = if runs_directly { None } else { Some(native::find_nearest_qemu(cell, finder)?) };
    let mono = mono?;
    let mut name = format!("mono {} on {}", mono.version, qemu.as_ref().map_or("this machine", |qemu| &qemu.name));
    if cell.settings.runtime() != Runtime::Mono {
        name += &format!(", under the rules of {}", cell.settings.runtime().title());
    }
    Ok(Arc::new(MonoEmulator { mono, qemu, name }))
}

impl Emulator for MonoEmulator {
    fn name(&self) -> &str {
        &self.name
    }

    fn default_timeout(&self) -> Duration {
        if self.qemu.is_some() { TIMEOUT_UNDER_QEMU } else { TIMEOUT }
    }

    fn holds(&self, cell: &Cell) -> Vec<Limit> {
        let mut limits = vec![Limit::AotOnly, Limit::Trampolines];
        if self.qemu.is_some() {
            limits.extend(native::qemu_holds(cell));
        }
        limits
    }

    fn gaps(&self, cell: &Cell) -> Vec<Finding> {
        let never_held = |limit, key, message| not_enforced(Gap::NeverHeld(limit), key, message);
        let heap = if cell.settings.cap() < LEAST_MONO_HEAP {
            "Mono raises a heap cap below 16MiB to 16MiB"
        } else {
            "only Mono's managed heap is capped"
        };
        let mut gaps = vec![
            never_held(Limit::Heap, cell.settings.cap_key(), heap),
            never_held(Limit::Stack, Key::Stack, "Mono is not held to `stack`"),
        ];
        if let Some(qemu) = &self.qemu {
            gaps.extend(native::qemu_gap(qemu));
        } else if !cell.settings.is_default(Key::Cpu) {
            gaps.push(never_held(Limit::Cpu, Key::Cpu, "Mono's JIT for x86_64 runs on this machine's own CPU"));
        }
        gaps
    }

    fn command(&self, product: &Product, cell: &Cell, run: &Run, files: &[File]) -> (Command, Vec<File>) {
        let detail = product.detail::<Managed>().expect("it is this platform's product");
        let library = detail.watcher.as_ref().expect("a program has a watcher");
        let command = match &self.qemu {
            Some(qemu) => self.mono.under(qemu, preloaded::for_qemu(&library.name)),
            None => self.mono.directly().env("LD_PRELOAD", &*library.name),
        };
        let command = command.env("MONO_DEBUG", "no-gdb-backtrace").env("MONO_CRASH_NOFILE", "1");
        let command = with_run_env(command, run);
        let mut command = preloaded::configure(command, "", cell, run)
            .env(GC_PARAMETERS, gc_parameters(cell, run))
            .env("MONO_PATH", Arg::in_scratch(""));
        if cell.settings.is_full_aot() {
            command = command.arg(if cell.settings.has_interpreter() { "--full-aot-interp" } else { "--full-aot" });
        } else if cell.settings.runtime() != Runtime::Mono {
            // The watcher sees only the calls of methods that the JIT has compiled one by one.
            command = command.arg("-O=-aot,-inline").env("HANDHELD_RUNTIME", cell.settings.runtime().name());
            command = command.env("HANDHELD_COMPILED", Arg::in_scratch(CompiledAhead::FILE));
        }
        let program = Arg::in_scratch(&detail.program_of(run, product).name);
        (command.arg("--profile=handheld").arg(program).args(&run.args), detail.inputs(product, files))
    }

    /// Of a crash report, only the managed stack means anything to the program's author.
    fn worth_quoting(&self, printed: String) -> String {
        let mut parts = printed.split(CRASH_REPORT_RULE).map(str::trim);
        let before = parts.next().unwrap_or_default();
        let managed = parts.skip_while(|part| !part.starts_with("Managed Stacktrace")).nth(1).unwrap_or_default();
        // An unhandled exception is printed twice.
        let once = before.split("\n[ERROR] FATAL UNHANDLED EXCEPTION").next().unwrap_or_default();
        [once].into_iter().chain(managed.lines().map(str::trim)).collect::<Vec<_>>().join("\n  ")
    }

    fn observe(&self, outcome: &Outcome, cell: &Cell, _run: &Run) -> Observation {
        let unwatched = || Observation::unwatched(outcome, "watch it with `handheld run`");
        let Some(process) = ProcessReport::of(outcome) else { return unwatched() };
        let Some(mono) = MonoReport::read(process.rest) else { return unwatched() };

        let printed = emulator::printed(outcome);
        let mut causes = process.causes(cell);
        if outcome.succeeded() {
            causes.extend(mono.jit_required("", cell));
        } else {
            causes.extend(exhausted_pool(&printed, mono.running_at_abort(), cell));
            causes.extend(mono.jit_required(&printed, cell));
        }
        if mono.ran_out_of_memory {
            let finding = Finding::error(Code::HeapExhausted, "the garbage collector ran out of memory");
            causes.push(cell.exceeded(finding, cell.settings.cap_key(), None));
        }
        if outcome.succeeded() {
            causes.extend(mono.pool_warnings(cell));
        } else if let Some(failure) = Failures::recognise(RUN_FAILURES, &printed, cell)
            && causes.iter().all(|cause| cause.code != failure.code)
        {
            causes.push(failure);
        }

        let mut heap_series = vec![NURSERY];
        heap_series.extend(process.heap_series.iter().map(|size| size.saturating_add(NURSERY)));
        let usage = Usage { heap_series, ..mono.usage(cell) };
        Observation { stopped: process.stopped, causes, usage, ..Observation::of(outcome) }
    }
}

/// The run's own parameters come first, so that the device's win.
fn gc_parameters(cell: &Cell, run: &Run) -> String {
    let mut parameters = Vec::new();
    if let Some((_, own)) = run.env.iter().find(|(name, _)| name == GC_PARAMETERS) {
        parameters.push(own.clone());
    }

    // The default collector, which is concurrent, dies in ways that do not say that memory ran out.
    parameters.push("major=marksweep".into());
    let largest = if cell.settings.arch() == Some(Arch::Armv7) { 2 * GIB } else { u64::MAX };
    parameters.push(format!("max-heap-size={}", cell.limits().cap.clamp(LEAST_MONO_HEAP, largest)));
    if cell.variant.lifts_limits() {
        // With room to spare, the collector would let 16MiB of garbage pile up, which a cap makes it collect.
        parameters.push("default-allowance-ratio=1".into());
    }
    parameters.join(",")
}

fn exhausted_pool(printed: &str, running: Option<String>, cell: &Cell) -> Option<Finding> {
    let number: usize = printed.split_once("Ran out of trampolines of type ")?.1.get(..1)?.parse().ok()?;
    let when = running.as_ref().map_or("as it started or ended".into(), |method| format!("in `{method}`"));
    let error = |message| Finding { symbol: running.clone(), ..Finding::error(Code::TrampolinesExhausted, message) };
    if let Some(pool) = POOLS.get(number) {
        let message = format!("it ran out of {} trampolines {when}; they serve {}", pool.name(), pool.used_by);
        return Some(cell.exceeded(error(message), pool.key, None));
    }
    let pool = INTERPRETER_POOLS.get(number - POOLS.len())?;
    let message =
        format!("it ran out of the interpreter's {} trampolines {when}; they serve {}", pool.name, pool.used_by);
    Some(error(message).setting(Key::Interpreter).fix(pool.remedy))
}
