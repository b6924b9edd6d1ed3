//! What a run on the layer says. A limit of the layer's is never the program's fault.

use strum::VariantArray;

use crate::binary::elf::demangle;
use crate::engine::{Ending, Outcome};
use crate::model::{Cell, Code, Finding, Gap, Key, Run, regex};
use crate::platform::emulator::Observation;
use crate::platform::native::{self, preloaded::ProcessReport};

const ELSEWHERE: &str = "leave that out of the run, or check it on a real device";

/// `enum obstacle_kind` in instrument.h says what these mean.
#[derive(Clone, Copy, PartialEq, VariantArray)]
enum Obstacle {
    None,
    MissedPath,
    WithoutLibc,
    SkippedLibrary,
    NotCovered,
    NoLibrary,
    Unfit,
    NoSymbol,
    TooNew,
    Refused,
}

fn not_run(why: String, fix: &str) -> Option<Finding> {
    Some(Finding::not_enforced(Gap::Unwatched, why).fix(fix))
}

pub fn of(outcome: &Outcome, cell: &Cell, run: &Run) -> Observation {
    let Some(watched) = ProcessReport::of(outcome) else {
        return Observation::unwatched(outcome, "`handheld run` shows what the layer says as it starts");
    };
    let kind = Obstacle::VARIANTS.get(watched.obstacle.kind as usize).copied().unwrap_or(Obstacle::Unfit);
    let mut seen = if kind == Obstacle::WithoutLibc {
        let fix = "link it with Android's libc.so, and take memory and threads from that";
        Observation {
            stopped: watched.stopped,
            ..native::escaped("a program that uses no libc.so", fix, outcome, cell)
        }
    } else {
        native::observation(&watched, outcome, cell, run)
    };
    seen.causes.extend(native::illegal_instruction(&seen));

    let (subject, file) = (&demangle(&watched.obstacle.subject), &watched.obstacle.file);
    let who = if file.is_empty() { "it" } else { file };
    let expected = Ending::Exit(run.exit.as_ref().map_or(0, |exit| exit.value));
    let has_ended_otherwise = matches!(outcome.ending, Ending::Exit(_)) && outcome.ending != expected;
    match kind {
        Obstacle::MissedPath if has_ended_otherwise => {
            seen.not_run =
                not_run(format!("it failed after it looked for {subject}, which only a phone has"), ELSEWHERE);
        }
        Obstacle::None | Obstacle::MissedPath | Obstacle::WithoutLibc => {}
        // What the other libraries did is known all the same.
        Obstacle::SkippedLibrary if outcome.ending != expected => {}
        Obstacle::SkippedLibrary | Obstacle::NoLibrary => {
            let why = format!("{who} needs {subject}, which is neither among the files nor one that the layer has");
            seen.not_run = not_run(why, "add that library, or a package that has it, to `output`");
        }
        Obstacle::NotCovered => {
            let why = format!("{who} reached `{subject}`, which the layer over glibc does not cover");
            seen.not_run = not_run(why, ELSEWHERE).map(|finding| finding.symbol(subject));
        }
        Obstacle::Unfit => {
            seen.not_run =
                not_run(format!("it could not be run: {subject}"), "choose another device, or check it on a real one");
        }
        Obstacle::NoSymbol | Obstacle::TooNew | Obstacle::Refused => {
            seen.causes.insert(0, refusal(kind, subject, file, cell));
            seen.was_cut_short = true;
        }
    }
    if run.driver.as_ref().is_some_and(|path| path.extension() == "java") {
        add_exceptions(&mut seen, outcome, &expected);
    }
    seen
}

fn refusal(kind: Obstacle, subject: &str, file: &str, cell: &Cell) -> Finding {
    let refused = |message| Finding::error(Code::LoadRefused, message).symbol(subject);
    match kind {
        Obstacle::NoSymbol if file.is_empty() => {
            refused(format!("neither the driver nor a library exports `{subject}`"))
                .fix("check its name, and that it is not hidden; in C++, declare a C function with `extern \"C\"`")
        }
        Obstacle::NoSymbol => {
            refused(format!("{file} imports `{subject}`, which none of the libraries that it needs has"))
                .fix("link it with the library that has it; `-Wl,--no-undefined` makes the linker say so")
        }
        Obstacle::TooNew => {
            let system = crate::model::Os::android(super::api_level(cell)).title();
            let finding =
                Finding::error(Code::OsTooOld, format!("{file} imports `{subject}`, which {system} does not have"));
            let fix = "build it for an earlier level, or import that weakly and test for it";
            finding.setting(Key::Os).symbol(subject).fix(fix)
        }
        _ => Finding::error(Code::LoadRefused, format!("{file} {subject}")).fix("build it again"),
    }
}

fn add_exceptions(seen: &mut Observation, outcome: &Outcome, expected: &Ending) {
    let uncaught = regex(r#"(?m)^Exception in thread "[^"]*" (.*)"#).captures(&outcome.stderr);
    let of_android = r"(?:NoClassDefFoundError|ClassNotFoundException): ((?:android|dalvik|libcore)[./][\w./$]+)";
    if (uncaught.is_some() || outcome.ending != *expected)
        && let Some(missing) = regex(of_android).captures(&outcome.stderr)
    {
        let class = missing[1].replace('/', ".");
        let why = format!("it reached the class `{class}`, which Android has and OpenJDK does not");
        seen.not_run =
            seen.not_run.take().or(not_run(why, "write a stand-in for that class, and add its file to `driver`"));
    } else if let Some(uncaught) = uncaught
        && outcome.ending == Ending::Exit(0)
    {
        // A JVM goes on without that thread, but Android ends the app.
        let finding = Finding::error(Code::UnexpectedExit, format!("a thread did not catch {}", &uncaught[1]));
        seen.causes.push(finding.fix("mend its cause, or catch it"));
    }
}
