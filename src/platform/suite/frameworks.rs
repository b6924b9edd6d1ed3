//! How a program is asked for the tests that it holds, and how one of them is run alone.
//!
//! An exit code of 0 is no proof: the program may have chosen no test, or one may have called `exit`. So each test must
//! also print its framework's summary.

use super::{Obstacle, Test};
use crate::engine::Ending;
use crate::model::{Framework, regex};

/// The arguments with which a program lists its tests, and how to read what it prints.
#[derive(Clone, Copy)]
pub struct Question {
    pub args: &'static [&'static str],
    read: fn(&Test, &str, i32) -> Reply,
}

pub enum Reply {
    Tests(Vec<Test>),
    /// It has to be asked in another way.
    Ask(Question),
    /// It is no program of that framework's.
    Unknown,
}

impl Question {
    /// `group` stands for the program, and gives each test what it has itself.
    pub fn reply(&self, group: &Test, stdout: &str, ending: &Ending) -> Reply {
        match ending {
            Ending::Exit(code) => (self.read)(&Test { is_group: false, ..group.clone() }, stdout, *code),
            _ => Reply::Unknown,
        }
    }
}

pub fn first_question(framework: Framework) -> Question {
    match framework {
        Framework::Gtest => Question { args: &["--gtest_list_tests"], read: gtest },
        Framework::Catch2 => Question { args: &["--list-test-names-only"], read: catch2_before_3 },
        Framework::Doctest => Question { args: &["--list-test-cases", "--no-colors"], read: doctest },
        Framework::Cargo => Question { args: &["--list"], read: libtest },
        Framework::Ctest => unreachable!("CTest lists each test itself"),
    }
}

/// `passed` and `skipped` are patterns for its framework's summary.
fn one(group: &Test, name: &str, args: &[&str], passed: &str, skipped: Option<&str>) -> Test {
    Test {
        name: format!("{}{name}", group.name),
        args: args.iter().map(|&arg| arg.into()).collect(),
        pass: vec![passed.into()],
        skip: skipped.into_iter().map(String::from).collect(),
        ..group.clone()
    }
}

fn gtest(group: &Test, stdout: &str, code: i32) -> Reply {
    let line_pattern = regex(r"^(  )?(\S+)( +#.*)?$");
    let (mut tests, mut suite) = (Vec::new(), None);
    for parts in stdout.lines().filter_map(|line| line_pattern.captures(line)) {
        if parts.get(1).is_none() {
            suite = parts[2].strip_suffix('.').map(String::from);
        } else if let Some(suite) = &suite {
            let name = format!("{suite}.{}", &parts[2]);
            let args = [&*format!("--gtest_filter={name}"), "--gtest_color=no"];
            let mut test = one(group, &name, &args, r"\[  PASSED  \] 1 test\.", Some(r"\[  SKIPPED \] 1 test"));
            if name.split(['.', '/']).any(|part| part.starts_with("DISABLED_")) {
                test.obstacle = Some(Obstacle::excusing("it is disabled"));
            }
            tests.push(test);
        }
    }
    if code == 0 { Reply::Tests(tests) } else { Reply::Unknown }
}

/// It exits with the number of its tests.
fn catch2_before_3(group: &Test, stdout: &str, code: i32) -> Reply {
    let count = stdout.lines().count();
    if code != 0 && count == 0 {
        return Reply::Ask(Question { args: &["--list-tests", "--verbosity", "quiet"], read: catch2 });
    }
    catch2(group, stdout, if [count % 256, count.min(255)].contains(&(code as usize)) { 0 } else { code })
}

fn catch2(group: &Test, stdout: &str, code: i32) -> Reply {
    let test = |line: &str| {
        let name = line.strip_prefix('"').filter(|rest| rest.starts_with('#')).and_then(|rest| rest.strip_suffix('"'));
        let name = name.unwrap_or(line);
        // Between quotes, a name may start with what would be an option or a negation.
        let chosen = format!("\"{}\"", regex(r#"[\\,\[\]"]"#).replace_all(name, r"\$0"));
        let passed = r"All tests passed|test cases: +1 \| +1 (passed|failed as expected)";
        one(group, name, &[&chosen], passed, Some(r"test cases: +1 \| +1 skipped"))
    };
    if code == 0 {
        Reply::Tests(stdout.lines().filter(|line| !line.is_empty()).map(test).collect())
    } else {
        Reply::Unknown
    }
}

/// Its names need not differ, and no filter can tell a star from a wildcard, so a test is chosen by its number.
fn doctest(group: &Test, stdout: &str, code: i32) -> Reply {
    let mut lines = stdout.lines().skip_while(|line| !line.starts_with("[doctest] listing all test case names"));
    if code != 0 || lines.nth(1).is_none() {
        return Reply::Unknown;
    }
    let test = |(name, number): (&str, usize)| {
        let args = [&*format!("--first={number}"), &format!("--last={number}"), "--no-colors"];
        // Its summary counts those outside the range as passed too.
        one(group, name, &args, r"test cases: +[1-9]\d* \| +\d+ passed \| +0 failed", None)
    };
    Reply::Tests(lines.take_while(|line| !line.starts_with("=====")).zip(1..).map(test).collect())
}

fn libtest(group: &Test, stdout: &str, _code: i32) -> Reply {
    if !regex(r"(?m)^\d+ tests?, \d+ benchmarks?$").is_match(stdout) {
        // With `harness = false`, the program is the test.
        return Reply::Tests(vec![Test { name: group.name.trim_end_matches(':').into(), ..group.clone() }]);
    }
    // With one thread it runs on the main one, whose stack is the device's.
    let test = |name| {
        let args = [name, "--exact", "--test-threads=1", "--nocapture"];
        one(group, name, &args, r"test result: ok\. 1 passed", Some(r"test result: ok\. 0 passed; 0 failed; 1 ignored"))
    };
    Reply::Tests(stdout.lines().filter_map(|line| line.strip_suffix(": test")).map(test).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(framework: Framework, stdout: &str, code: i32) -> Vec<Test> {
        match first_question(framework).reply(&Test::default(), stdout, &Ending::Exit(code)) {
            Reply::Tests(tests) => tests,
            _ => panic!("no list"),
        }
    }

    #[test]
    fn a_list_of_googletest_may_have_parameters_and_other_lines() {
        let stdout =
            "Running main() from a.cc\nT/0.  # TypeParam = int\n  A\n  DISABLED_B\nP/S.\n  C/1  # GetParam() = 4\n";
        let tests = listed(Framework::Gtest, stdout, 0);
        let found: Vec<_> = tests.iter().map(|test| (&*test.name, test.obstacle.is_some())).collect();
        assert_eq!(found, [("T/0.A", false), ("T/0.DISABLED_B", true), ("P/S.C/1", false)]);
    }

    #[test]
    fn catch2_is_asked_again_only_if_it_has_not_understood() {
        assert_eq!(listed(Framework::Catch2, "a, [b]\n\"#1\"\n", 2)[0].args, [r#""a\, \[b\]""#]);
        let reply = first_question(Framework::Catch2).reply(&Test::default(), "", &Ending::Exit(1));
        assert!(matches!(reply, Reply::Ask(_)));
    }
}
