//! What a target must do to pass: `run`, `allow` and `budget`.

use std::collections::HashSet;

use super::node::{self, Args, Node, Problems};
use super::selector;
use crate::model::{Allow, Code, Located, Named, Problem, Run, units};

pub fn read_run(node: &Node, problems: &mut Problems) -> Run {
    let name = node.head(Args::One, &[], problems).first().and_then(|word| problems.read(word, node::name));
    let mut run = Run { name: name.map(|name| name.value), ..Run::plain(node.place()) };
    let mut variables = HashSet::new();
    for child in node.block(&["expect", "timeout"], &["args", "env"], problems) {
        match child.name() {
            "args" => run.args.extend(child.leaf(Args::Any, &[], problems).iter().map(|word| word.value.clone())),
            "env" => {
                let names: Vec<_> = child.properties.iter().map(|(name, _)| name.as_str()).collect();
                child.leaf(Args::None, &names, problems);
                for (name, value) in &child.properties {
                    if name.is_empty() || name.contains(['=', '\0']) {
                        let message = format!("`{name}` cannot name a variable");
                        problems.add(&value.place, Problem::new(message, "write it like `env LANG=\"C\"`"));
                    } else if name.starts_with("QEMU_") {
                        let message = format!("`{name}` would steer the emulator and not the program");
                        problems.add(&value.place, Problem::new(message, "remove it"));
                    } else if !variables.insert(name) {
                        problems.add(&value.place, Problem::new(format!("`{name}` is given twice"), "keep one"));
                    }
                    run.env.push((name.clone(), value.value.clone()));
                }
            }
            "expect" => {
                child.leaf(Args::None, &["exit", "stdout"], problems);
                run.exit = child.property("exit").and_then(|word| problems.read(word, exit_code));
                run.stdout = child.property("stdout").cloned();
            }
            _ => {
                let word = child.leaf(Args::One, &[], problems).first();
                run.timeout = word.and_then(|word| problems.read(word, units::parse_duration));
            }
        }
    }
    run
}

fn exit_code(text: &str) -> Result<i32, Problem> {
    let refusal = |_| Problem::new(format!("`{text}` is no exit code"), "write a number from 0 to 255");
    text.parse::<u8>().map(i32::from).map_err(refusal)
}

pub fn read_allow(node: &Node, problems: &mut Problems) -> Option<Allow> {
    let parse_code = |text: &str| match Code::parse(text)? {
        code if code.can_be_allowed() => Ok(code),
        _ => Err(Problem::new(format!("`{text}` cannot be allowed: it leaves nothing to run"), "mend its cause")),
    };
    let code = node.leaf(Args::One, &["symbol", "reason"], problems).first();
    let symbol = node.property("symbol").and_then(|word| problems.read(word, selector::glob));
    Some(Allow {
        code: problems.read(code?, parse_code)?,
        symbol: symbol.map(|glob| glob.value),
        reason: node.property("reason").map(|word| word.value.clone()),
    })
}

pub fn read_budget(node: &Node, problems: &mut Problems) -> Option<Located<u64>> {
    node.leaf(Args::None, &["size"], problems);
    problems.read(node.property("size")?, units::parse_size)
}
