//! Copies a command's inputs into its scratch folder.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};

use super::kept::KeptInputs;
use super::observe::Stager;
use super::perform::{ReadyAction, Resolved};
use super::scratch::{Scratch, ScratchSpace};
use super::spawn::is_in_place;
use super::{Command, Dir, FilePath, Workspace, codec};

/// The time of all the inputs that another build system starts from.
pub(super) fn time_of_first_inputs() -> SystemTime {
    SystemTime::now() - Duration::from_secs(1)
}

impl Workspace {
    /// A command with a `folder` gets no offered file yet, if it `is_observed`.
    pub(super) fn stage<'s>(
        &self,
        space: &'s ScratchSpace,
        command: &Command,
        ready: &ReadyAction,
        kept: Option<&KeptInputs>,
        is_observed: bool,
    ) -> Result<Scratch<'s>> {
        let mut inputs: Vec<_> = if command.folder.is_some() { ready.inputs.clone() } else { ready.files().collect() };
        inputs.retain(|input| kept.is_none_or(|kept| !kept.has(input)));

        // Only the folders of these are made.
        let mut places = ready.node.action.outputs.clone();
        if let Some(folder) = &command.folder {
            let levels_up = ready.offered.as_ref().map_or(0, |stock| stock.levels_up());
            places.extend([folder.join("file"), FilePath::new(&("../".repeat(levels_up) + "file"))]);
        }
        let scratch = self.stage_files(space, command, &places, &inputs)?;

        if let Some(kept) = kept {
            kept.link_into(&scratch).map_err(|error| self.store.unwritable(error))?;
        }
        if let Some(stock) = &ready.offered
            && command.folder.is_some()
            && !is_observed
        {
            let mut stager = self.stager(&scratch);
            stager.bring_all(stock);
            self.check_staged(stager)?;
        }
        Ok(scratch)
    }

    pub(super) fn stage_files<'s>(
        &self,
        space: &'s ScratchSpace,
        command: &Command,
        outputs: &[FilePath],
        inputs: &[Resolved],
    ) -> Result<Scratch<'s>> {
        let copied = inputs.iter().filter(|input| !is_in_place(command, input.file));
        let copied: Vec<_> = copied.flat_map(Resolved::unfolded).collect();
        let names = copied.iter().map(|input| &input.file.name);
        let scratch = space.take(names.chain(outputs)).map_err(|error| self.store.unwritable(error))?;

        let modified = if command.dir == Dir::Tree { Some(time_of_first_inputs()) } else { None };
        for input in &copied {
            self.stage_input(input, &scratch, modified)?;
        }
        Ok(scratch)
    }

    pub(super) fn stage_input(&self, input: &Resolved, scratch: &Scratch, modified: Option<SystemTime>) -> Result<()> {
        let copy = || {
            let file = codec::replace(&scratch.path().join(&input.file.name), input.blob.mode())?;
            self.copy(input, &file)?;
            if let Some(time) = modified {
                file.set_modified(time)?;
            }
            anyhow::Ok(())
        };
        copy().with_context(|| format!("cannot copy {}", input.file.name))
    }

    pub(super) fn stager(&self, scratch: &Scratch) -> Stager {
        Stager::new(self.root(), self.locations.store(), scratch.path())
    }

    pub(super) fn check_staged(&self, stager: Stager) -> Result<()> {
        match stager.failure {
            None => Ok(()),
            Some((name, Some(error))) => Err(error).context(format!("cannot copy {name}")),
            Some((name, None)) => {
                self.disturb();
                bail!("{name} keeps being edited, or lost from the cache")
            }
        }
    }
}
