//! What a watcher says of a run that did what IL2CPP or NativeAOT cannot, or that had no JIT on the SDK's runtime.

use crate::model::{Cell, Code, Finding, Gap, JitCause, Key, Limit, Runtime, managed_name, regex};

/// `words` is like ``generic Game.Box`1<Game.Card>``. `caller` is the program's method that asked for it.
pub fn finding(words: &str, caller: Option<String>, cell: &Cell) -> Option<Finding> {
    let rules = cell.settings.aot_rules()?;
    let (kind, subject) = words.split_once(' ')?;
    let runtime = rules.runtime.title();
    if kind == "unread" {
        let message = format!(
            "it made a generic by reflection, and this Mono does not say which, so {runtime} may lack its code"
        );
        let finding = Finding::not_enforced(Gap::Escaped(Limit::AotOnly), message).setting(Key::Runtime);
        return Some(finding.fix("check the `jit-required` warnings by hand, or run it on Mono 6.8 or 6.12"));
    }
    let (cause, what, why) = match kind {
        "generic" => {
            let instance = regex(r"`\d+").replace_all(subject, "").replace("::", ".").replace(',', ", ");
            let instance = regex(r"([< ])_([,>])").replace_all(&instance, "${1}class$2").into_owned();
            let why = match rules.runtime {
                Runtime::Il2cpp => "no code uses it so, and before Unity 2022.1 IL2CPP compiles none for it".into(),
                _ => format!("no code uses it so, and {runtime} compiles none for it"),
            };
            (JitCause::Generic, format!("made `{instance}` by reflection"), why)
        }
        "callback" => {
            let what = format!("handed `{subject}` to native code");
            (JitCause::Callback, what, format!("{runtime} compiles no wrapper for it"))
        }
        "loading" => (JitCause::Loading, "loaded an assembly".into(), format!("{runtime} cannot run its code")),
        _ => (JitCause::Emit, "used Reflection.Emit".into(), "the device has no JIT".into()),
    };

    let who = caller.as_ref().map_or("it".into(), |caller| format!("`{caller}`"));
    let message = format!("{who} {what}; {why}");
    // Unity shares such code among value types from 2022.1.
    let is_shared = cause == JitCause::Generic && rules.runtime == Runtime::Il2cpp;
    let finding = if is_shared {
        Finding::warning(Code::JitRequired, message).fix(rules.remedy(cause))
    } else {
        Finding::error(Code::JitRequired, message).fix(rules.remedy_of_run(cause))
    };
    Some(Finding { symbol: caller, ..finding }.setting(cell.settings.aot_key()))
}

/// The first that is the program's, or failing that, the class library's.
pub fn own_frame<'a>(frames: impl Iterator<Item = &'a str>) -> Option<String> {
    let methods: Vec<_> = frames.filter(|frame| !frame.starts_with(['(', '<'])).collect();
    let own =
        methods.iter().find(|method| !["System.", "Microsoft.CSharp."].iter().any(|start| method.starts_with(start)));
    own.or(methods.first()).map(|method| managed_name(method))
}
