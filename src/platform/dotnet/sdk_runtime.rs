//! The .NET SDK's own runtime, on this machine, for a project that needs more than Mono's class library has.

use std::sync::Arc;
use std::time::Duration;

use super::builtins::CompiledAhead;
use super::{Managed, images, refusal};
use crate::engine::{Arg, Command, File, FilePath, Outcome};
use crate::host::Dotnet;
use crate::model::units::MIB;
use crate::model::{Cell, Code, Finding, Findings, Gap, Key, LEAST_MONO_HEAP, Limit, Run, Runtime, Usage, regex};
use crate::platform::Product;
use crate::platform::emulator::{Emulator, Observation, Profiling, Read, TIMEOUT, not_enforced, with_run_env};

pub const WATCHER: &str = "Handheld.Watcher";
const REPORT: &str = "_watch.txt";
const CONFIGURATION: &str = "_runtimeconfig.json";
/// As small as a phone's. The default follows this machine's caches.
const NURSERY: u64 = 4 * MIB;

struct SdkRuntime {
    dotnet: Dotnet,
    name: String,
    /// Why Mono does not run it.
    why: String,
}

pub fn watcher_sources() -> Vec<File> {
    vec![
        File::embedded("StartupHook.cs", include_str!("hook/StartupHook.cs")),
        File::embedded("HeapListener.cs", include_str!("hook/HeapListener.cs")),
        File::embedded("GenericsListener.cs", include_str!("hook/GenericsListener.cs")),
    ]
}

/// Or why it cannot run.
pub fn emulator(
    dotnet: &Dotnet,
    why: String,
    cell: &Cell,
    deps: &[&Product],
) -> Result<Arc<dyn Emulator>, &'static str> {
    if !super::arch(cell).is_host() && !images::native_libraries(deps).is_empty() {
        return Err("it needs .NET's own class library, whose runtime here cannot load another CPU's native libraries");
    }
    let name = format!(".NET {} on this machine", dotnet.runtime_version);
    Ok(Arc::new(SdkRuntime { dotnet: dotnet.clone(), name, why }))
}

impl SdkRuntime {
    fn configuration(&self, cell: &Cell) -> File {
        let [major, minor, ..] = self.dotnet.runtime_version.0;
        let has_dynamic_code = cell.settings.aot_rules().is_none_or(|rules| rules.has_interpreter);
        let options = serde_json::json!({
            "framework": { "name": "Microsoft.NETCore.App", "version": format!("{major}.{minor}.0-0") },
            "configProperties": {
                "System.Runtime.CompilerServices.RuntimeFeature.IsDynamicCodeSupported": has_dynamic_code,
                // A project that is published with NativeAOT is trimmed, and that turns this off.
                "System.Text.Json.JsonSerializer.IsReflectionEnabledByDefault": cell.settings.runtime() != Runtime::NativeAot,
            },
        });
        File::embedded(CONFIGURATION, serde_json::json!({ "runtimeOptions": options }).to_string())
    }
}

impl Emulator for SdkRuntime {
    fn name(&self) -> &str {
        &self.name
    }

    fn default_timeout(&self) -> Duration {
        TIMEOUT
    }

    /// It holds each limit only in part.
    fn holds(&self, _cell: &Cell) -> Vec<Limit> {
        Vec::new()
    }

    fn gaps(&self, cell: &Cell) -> Vec<Finding> {
        let message = format!("it ran on {}, with neither the device's CPU nor its runtime; {}", self.name, self.why);
        let elsewhere = Finding::not_enforced(Gap::Escaped(Limit::Cpu), message);
        let mut gaps = vec![
            elsewhere.fix("keep to the APIs of .NET Standard 2.1, or check it on a real device"),
            not_enforced(Gap::NeverHeld(Limit::Heap), cell.settings.cap_key(), "only .NET's managed heap is capped"),
            not_enforced(Gap::NeverHeld(Limit::Stack), Key::Stack, ".NET is not held to `stack`"),
        ];
        if cell.settings.aot_rules().is_some() {
            let message = "dynamic code was off, but .NET's JIT still compiled the program and its callbacks";
            gaps.push(not_enforced(Gap::NeverHeld(Limit::AotOnly), cell.settings.aot_key(), message));
        }
        gaps
    }

    fn command(&self, product: &Product, cell: &Cell, run: &Run, files: &[File]) -> (Command, Vec<File>) {
        let detail = product.detail::<Managed>().expect("it is this platform's product");
        let mut command = Dotnet::quiet(with_run_env(Command::new(&self.dotnet.tool), run))
            .env("DOTNET_STARTUP_HOOKS", WATCHER)
            .env("DOTNET_GCHeapHardLimit", format!("{:x}", cell.limits().cap.max(LEAST_MONO_HEAP)))
            .env("DOTNET_GCgen0size", format!("{NURSERY:x}"))
            .env("DOTNET_gcServer", "0")
            .env("HANDHELD_REPORT", Arg::in_scratch(REPORT))
            .args(["exec".into(), "--runtimeconfig".into(), Arg::in_scratch(CONFIGURATION)])
            .arg(Arg::in_scratch(&detail.program_of(run, product).name))
            .args(&run.args);
        if let Some(text) = run.awaited_text() {
            command = command.env("HANDHELD_UNTIL", text);
        }
        if cell.settings.runtime() != Runtime::Mono {
            command = command.env("HANDHELD_COMPILED", Arg::in_scratch(CompiledAhead::FILE));
        }

        let inputs = [detail.inputs(product, files), vec![self.configuration(cell)]].concat();
        (Command { report: Some(FilePath::new(REPORT)), ..command }, inputs)
    }

    fn observe(&self, outcome: &Outcome, cell: &Cell, _run: &Run) -> Observation {
        let report = String::from_utf8_lossy(outcome.report.as_deref().unwrap_or_default());
        let has = |event| report.lines().any(|line| line == event);
        if !has("started") {
            return Observation::unwatched(outcome, "watch it with `handheld run`");
        }

        let mut causes = Vec::new();
        for refused in report.lines().filter_map(|line| line.strip_prefix("refused ")) {
            let mut fields = refused.split('\t');
            let words = fields.next().unwrap_or_default();
            causes.extend(refusal::finding(words, refusal::own_frame(fields), cell));
        }
        if has("out-of-memory") || (!outcome.succeeded() && outcome.stderr.contains("Out of memory.")) {
            let finding = Finding::error(Code::HeapExhausted, "the garbage collector ran out of memory");
            causes.push(cell.exceeded(finding, cell.settings.cap_key(), None));
        }
        if has("missed-events") {
            let message = "the runtime did not say which generics it had compiled";
            causes.push(not_enforced(Gap::Escaped(Limit::AotOnly), Key::Runtime, message));
        }
        if let Some(found) = regex(r"Unhandled exception\. ([\w.]+)").captures(&outcome.stderr)
            && !outcome.succeeded()
        {
            let message = format!("it died of an unhandled {}", &found[1]);
            causes.push(Finding::error(Code::UnexpectedExit, message).fix("mend the program"));
        }

        let peaks = report.lines().filter_map(|line| line.strip_prefix("heap ")?.parse::<u64>().ok());
        let heap_series: Vec<u64> = peaks.map(|size| size.saturating_add(NURSERY)).collect();
        let mut usage = Usage::default();
        if !has("missed-collections") {
            usage = Usage { heap: heap_series.last().copied(), heap_series, ..usage };
        }
        Observation { stopped: has("stopped"), causes, usage, ..Observation::of(outcome) }
    }

    fn profiling(&self, _cell: &Cell, _product: &Product, _read: Read) -> Result<Profiling, Findings> {
        let message = format!("only Mono can be profiled, and this needs {}: {}", self.name, self.why);
        Err(Finding::error(Code::BadInput, message).fix("use `dotnet-trace`").into())
    }
}
