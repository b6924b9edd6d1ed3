//! `build --accept-pictures`: keeps the screenshots that are unlike their `like`, in its place.

use std::collections::BTreeMap;
use std::fs;

use anyhow::Result;

use crate::build::{Progress, Project};
use crate::engine::FilePath;
use crate::model::{Code, Finding, Findings, Report, listing};

/// Returns whether there were any. Nothing is written unless each file has just one picture to take.
pub fn accept(project: &Project, report: &Report, progress: &dyn Progress) -> Result<bool, Findings> {
    // By a `like`: the screenshots that are compared with it.
    let mut users: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let mut pictures = Vec::new();
    for cell in &report.cells {
        for run in &cell.runs {
            // A run that has broken may have drawn anything.
            let mut errors =
                cell.findings.iter().filter(|each| each.is_error() && each.run.as_ref() == Some(&run.name));
            let lacks_only_pictures = errors.any(|error| error.code == Code::UnexpectedPicture);
            for screenshot in &run.screenshots {
                let Some((like, is_unlike)) = &screenshot.like else { continue };
                users.entry(like).or_default().push(format!("\"{}\" of {}", screenshot.path.stem(), cell.name()));
                if *is_unlike && lacks_only_pictures {
                    pictures.push((like, &screenshot.path, cell.name()));
                }
            }
        }
    }

    if let Some((like, ..)) = pictures.iter().find(|(like, ..)| users[like].len() > 1) {
        let message = format!("{like} would have to hold several pictures: {}", listing(&users[like]));
        let fix = "give each its own file, as in `like=\"expected/{device}/start.png\"`";
        return Err(Finding::error(Code::BadInput, message).fix(fix).into());
    }
    for (like, picture, cell) in &pictures {
        copy(project, picture, like)
            .map_err(|error| Finding::error(Code::BadInput, format!("cannot write {like}: {error:#}")))?;
        progress.say(&format!("kept the picture of {cell} as {like}"));
    }
    Ok(!pictures.is_empty())
}

/// For the build that follows `accept`, in which accepting a picture again would not help.
pub fn blame_chance(report: &mut Report) {
    for finding in report.cells.iter_mut().flat_map(|cell| &mut cell.findings) {
        if finding.code == Code::UnexpectedPicture {
            let fix = "the page draws another picture on each run; give it a fixed seed and time through `args`, \
                       or raise `tolerance`";
            finding.fix = Some(fix.into());
        }
    }
}

fn copy(project: &Project, from: &FilePath, to: &FilePath) -> Result<()> {
    let root = &project.locations.root;
    fs::create_dir_all(root.join(to.parent()))?;
    fs::copy(root.join(from), root.join(to))?;
    Ok(())
}
