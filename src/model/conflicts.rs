//! Settings that contradict each other or have no effect, and which of them is to blame.

use super::{
    Arch, Code, Cpu, Finding, Findings, Key, Named, Origin, POOLS, Runtime, Settings, Unwind, Value, WasmEngine,
    mistake, units,
};

impl Settings {
    /// Settings that contradict each other, and settings that can have no effect.
    pub fn problems(&self) -> Vec<Finding> {
        let mut checker = Checker { settings: self, findings: Vec::new() };
        checker.check_heap();
        checker.check_cpu();
        checker.check_abis();
        checker.check_unwind();
        checker.check_triple();
        checker.check_emulator();
        checker.check_ineffective();
        checker.findings
    }
}

struct Checker<'a> {
    settings: &'a Settings,
    findings: Vec<Finding>,
}

impl Checker<'_> {
    fn check_heap(&mut self) {
        let settings = self.settings;
        if settings.memory_limit().is_some_and(|limit| settings.cap() > limit) {
            self.too_large(settings.cap_key(), Key::MemoryLimit);
        } else if settings.number(Key::HeapInitial) > settings.cap() {
            let cap = match settings.origin(Key::HeapMax) {
                Origin::Implied(cause) => *cause,
                _ => Key::HeapMax,
            };
            self.too_large(Key::HeapInitial, cap);
        }
    }

    fn too_large(&mut self, key: Key, limit: Key) {
        let size = |key: Key| units::size(self.settings.number(key));
        let message = format!("`{key}` ({}) is above `{limit}` ({})", size(key), size(limit));
        self.conflict([key, limit], mistake(message, format!("lower `{key}`, or raise `{limit}`")));
    }

    fn check_cpu(&mut self) {
        let settings = self.settings;
        match (settings.get(Key::Cpu), settings.arch()) {
            (Some(Value::Cpu(model)), Some(arch)) => {
                if let Err(problem) = Cpu::find(model, arch) {
                    self.conflict([Key::Cpu, Key::Arch], problem);
                }
            }
            (Some(_), None) => {
                self.conflict([Key::Cpu, Key::Arch], mistake("`cpu` needs an `arch`", "add `arch` to the device"));
            }
            _ => {}
        }

        for key in [Key::Neon, Key::D32] {
            if settings.lacks(key) && settings.arch() != Some(Arch::Armv7) {
                let message = format!("`{key}` can only be taken away on armv7");
                self.conflict([key, Key::Arch], mistake(message, "remove it, or set it to `#true`"));
            }
        }

        if settings.lacks(Key::D32) && settings.flag(Key::Neon) {
            self.conflict([Key::Neon, Key::D32], mistake("NEON needs 32 registers", "set `neon` and `d32` alike"));
        }
    }

    fn check_abis(&mut self) {
        let arch = self.settings.arch();
        if let Some(abi) = self.settings.abis().iter().find(|abi| !arch.is_some_and(|arch| abi.runs_on(arch))) {
            let message = format!("`{}` is no ABI for the device's `arch`", abi.name());
            self.conflict([Key::Abis, Key::Arch], mistake(message, "set both, and to the same family of CPUs"));
        }
    }

    fn check_unwind(&mut self) {
        if self.settings.unwind() == Unwind::Exidx
            && let Some(arch @ (Arch::Arm64 | Arch::X86_64)) = self.settings.arch()
        {
            let message = format!("{} has no exidx tables", arch.name());
            self.conflict([Key::Unwind, Key::Arch], mistake(message, r#"write `unwind "auto"`"#));
        }
    }

    fn check_triple(&mut self) {
        let Some(triple) = self.settings.triple() else { return };
        if !self.settings.arch().is_some_and(|arch| arch.is_that_of(triple)) {
            let message = format!("`{triple}` is not a triple for the device's `arch`");
            self.conflict([Key::Triple, Key::Arch], mistake(message, "set both, and to the same architecture"));
        }
    }

    fn check_emulator(&mut self) {
        let engine = self.settings.wasm_engine();
        if self.settings.lacks(Key::Jit) && matches!(engine, WasmEngine::Node | WasmEngine::Chromium) {
            let message = format!("{} cannot run wasm without its JIT", engine.name());
            self.conflict([Key::Jit, Key::Emulator], mistake(message, r#"write `emulator "jsc" jit=#false`"#));
        }
    }

    /// A setting that a later layer turns off gets no warning, as it still serves the cells without that layer.
    fn check_ineffective(&mut self) {
        let settings = self.settings;
        let is_no_earlier = |key: Key, switch: Key| settings.rank(key) >= settings.rank(switch);

        for key in [Key::HeapMax, Key::HeapStep] {
            if settings.lacks(Key::HeapGrowth) && is_no_earlier(key, Key::HeapGrowth) {
                let message = format!("`{key}` has no effect: with growth off, `heap.initial` is the cap");
                self.warn([key, Key::HeapGrowth], &message, "set `heap.initial`, or turn growth on");
            }
        }

        if settings.flag(Key::Interpreter)
            && settings.lacks(Key::AotOnly)
            && is_no_earlier(Key::Interpreter, Key::AotOnly)
        {
            let message = "`interpreter` has no effect without `aot-only`";
            self.warn([Key::Interpreter, Key::AotOnly], message, "write `aot-only #true interpreter=#true`");
        }

        for key in POOLS.iter().map(|pool| pool.key).chain([Key::Interpreter]) {
            if settings.runtime() != Runtime::Mono && is_no_earlier(key, Key::Runtime) {
                let message = format!("`{key}` has no effect under {}", settings.runtime().title());
                self.warn([key, Key::Runtime], &message, "remove it");
            }
        }

        if settings.flag(Key::Annotate)
            && settings.unwind() == Unwind::None
            && is_no_earlier(Key::Annotate, Key::Unwind)
        {
            let message = "`annotate` has no effect while no tables are asked for";
            self.warn([Key::Annotate, Key::Unwind], message, r#"write `unwind "auto" annotate=#true`"#);
        }
    }

    fn conflict(&mut self, keys: [Key; 2], problem: Findings) {
        for finding in problem {
            self.blame(keys, finding);
        }
    }

    fn warn(&mut self, keys: [Key; 2], message: &str, fix: &str) {
        self.blame(keys, Finding::warning(Code::Manifest, message).fix(fix));
    }

    /// Records a finding against the setting from the later layer, or against the first if they share a layer.
    fn blame(&mut self, [first, second]: [Key; 2], mut finding: Finding) {
        let settings = self.settings;
        let (key, other) = if settings.rank(second) > settings.rank(first) { (second, first) } else { (first, second) };
        if let (Origin::CommandLine, Some(value)) = (settings.origin(key), settings.get(key)) {
            finding.message = format!("with `--set {key}={value}`, {}", finding.message);
        }
        self.findings.push(finding.setting(key).at(settings.place(key).or(settings.place(other))));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Layer;
    use crate::model::settings::tests::{command_line, written};

    #[track_caller]
    fn only_problem(layers: &[&Layer]) -> Finding {
        let mut problems = Settings::merge(layers.iter().copied()).problems();
        assert_eq!(problems.len(), 1, "{problems:?}");
        problems.remove(0)
    }

    #[test]
    fn the_later_of_two_settings_is_blamed() {
        let limit = written(1, &["memory-limit=64MiB"]);
        let heap = written(2, &["heap.max=128MiB"]);
        for (layers, key, line) in [([&limit, &heap], Key::HeapMax, 2), ([&heap, &limit], Key::MemoryLimit, 1)] {
            let problem = only_problem(&layers);
            assert_eq!(problem.message, "`heap.max` (128MiB) is above `memory-limit` (64MiB)");
            assert_eq!(problem.setting, Some(key.into()));
            assert_eq!(problem.place.unwrap().line, line);
        }
    }

    #[test]
    fn the_command_line_is_blamed_at_the_line_that_it_contradicts() {
        let problem = only_problem(&[&written(7, &["unwind=exidx"]), &command_line(&["arch=arm64"])]);
        assert_eq!(problem.message, "with `--set arch=arm64`, arm64 has no exidx tables");
        assert_eq!(problem.place.unwrap().line, 7);
    }

    #[test]
    fn each_contradiction_is_an_error() {
        let cases: [(&[&str], &str); 7] = [
            (&["memory-limit=8MiB", "heap.initial=9MiB"], "`heap.initial` (9MiB) is above `memory-limit` (8MiB)"),
            (&["cpu=cortex-a9"], "`cpu` needs an `arch`"),
            (&["cpu=cortex-a9", "arch=arm64"], "`cortex-a9` is no arm64 CPU"),
            (&["cpu.neon=false", "arch=arm64"], "`cpu.neon` can only be taken away on armv7"),
            (&["cpu.neon=true", "cpu.d32=false", "arch=armv7"], "NEON needs 32 registers"),
            (&["triple=arm64-apple-ios", "arch=armv7"], "`arm64-apple-ios` is not a triple for the device's `arch`"),
            (&["emulator=node", "emulator.jit=false"], "node cannot run wasm without its JIT"),
        ];
        for (assignments, message) in cases {
            let problem = only_problem(&[&written(1, assignments)]);
            assert_eq!(problem.message, message);
            assert!(problem.is_error());
        }
    }

    #[test]
    fn a_setting_without_effect_is_a_warning_unless_a_later_layer_turned_it_off() {
        for (assignment, switch, key) in [
            ("heap.max=64MiB", "heap.growth=false", Key::HeapMax),
            ("aot-only.interpreter=true", "aot-only=false", Key::Interpreter),
            ("unwind.annotate=true", "unwind=none", Key::Annotate),
        ] {
            let setting = written(1, &[assignment]);
            let switch = written(2, &[switch]);
            let problem = only_problem(&[&switch, &setting]);
            assert_eq!(problem.setting, Some(key.into()));
            assert!(!problem.is_error());
            assert_eq!(Settings::merge([&setting, &switch]).problems(), []);
        }
    }
}
