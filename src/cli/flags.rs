use clap::Args;
use serde_json::json;

use super::Answer;
use super::options::{Overrides, named};
use crate::build::{self, Project, Request};
use crate::manifest::Selection;
use crate::model::{Code, Finding, Named};
use crate::report;
use crate::toolchain::flags::{self, Format};

/// Print a device's settings as flags for another build
#[derive(Args)]
#[command(after_help = "Examples:
  emcc game.c $(handheld flags -d iphone-6 --format emcc) -o game.js
  handheld flags rules -d ipad-2 --format msbuild > Directory.Build.targets

The settings that a format cannot carry are listed on stderr. A built-in device needs no manifest.")]
pub struct Flags {
    /// A target, whose own settings then count too
    target: Option<String>,
    /// The device
    #[arg(short, long)]
    device: String,
    /// The build that they are for [default: the one for the target's platform]
    #[arg(long, required_unless_present = "target", value_parser = named::<Format>())]
    format: Option<Format>,
    #[command(flatten)]
    overrides: Overrides,
}

impl Flags {
    pub(super) fn execute(self, project: &Project) -> Result<Answer, Vec<Finding>> {
        let overrides = self.overrides.layer()?;
        let (_, mut settings) = project.manifest_if_any()?.describe_one(self.device.clone(), &overrides)?;
        let mut target = None;
        if let Some(name) = self.target {
            let selection = Selection { targets: vec![name], devices: vec![self.device], overrides };
            let cells = build::cells(project, &Request { selection, ..Request::default() })?;
            let cell = cells.first().ok_or_else(|| super::usage("a step has no flags"))?.maker();
            (settings, target) = (cell.settings.clone(), Some((cell.platform, cell.kind)));
        }
        let format =
            self.format.or(target.map(|(platform, _)| Format::usual(platform))).expect("clap asks for one of them");
        let flags = flags::of(&settings, format, target)
            .map_err(|problem| vec![Finding::from_problem(Code::BadInput, problem)])?;
        let json =
            json!({ "flags": flags.items, "unused": flags.unused.iter().map(|key| key.name()).collect::<Vec<_>>() });
        let text = flags.items.join(if flags.are_lines { "\n" } else { " " }) + "\n";
        Ok(Answer {
            aside: report::text::unused_settings(&flags.unused, format.name()),
            ..Answer::document(Vec::new(), json, text)
        })
    }
}
