//! The top page of `--help`, which groups the commands by their job.

use std::fmt::Write;

const GROUPS: [(&str, &[&str]); 6] = [
    ("Start", &["init", "devices", "check", "doctor"]),
    ("Get a verdict", &["build", "inspect", "oldest"]),
    ("Find the cause, and the fix", &["fit", "leaks", "run", "profile", "unwind", "diagnose"]),
    ("Run in CI", &["matrix", "report"]),
    ("Work with other tools", &["flags", "compdb", "graph", "completions"]),
    ("Tidy up", &["clean", "cache"]),
];

/// clap itself has one heading for all commands.
pub fn grouped(command: clap::Command) -> clap::Command {
    let (heading, literal) = (*command.get_styles().get_header(), *command.get_styles().get_literal());
    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n");
    for (title, names) in GROUPS {
        let _ = writeln!(template, "\n{heading}{title}:{heading:#}");
        for name in names {
            let about = command.find_subcommand(name).and_then(clap::Command::get_about);
            let _ = writeln!(template, "  {literal}{name:<11}{literal:#}  {}", about.cloned().unwrap_or_default());
        }
    }
    let _ = write!(template, "\n{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    command.help_template(template)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn each_command_is_in_one_group() {
        let cli = crate::cli::Cli::command();
        let mut shown: Vec<_> =
            cli.get_subcommands().filter(|each| !each.is_hide_set()).map(|each| each.get_name()).collect();
        let mut grouped: Vec<_> = GROUPS.iter().flat_map(|(_, names)| names.iter().copied()).collect();
        shown.sort();
        grouped.sort();
        assert_eq!(grouped, shown);
    }
}
