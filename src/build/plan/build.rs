//! What is planned for a cell that can be built.

use std::rc::Rc;
use std::sync::Arc;

use super::check::{PlannedInspection, PlannedRun, Runnable};
use super::runs::Entry;
use super::suite::PlannedSuite;
use crate::engine::{ActionId, File};
use crate::model::Cell;
use crate::platform::Product;
use crate::platform::emulator::Emulator;
use crate::platform::toolchain::Toolchain;

pub struct Build {
    pub toolchain: Rc<dyn Toolchain>,
    pub product: Arc<Product>,
    pub emulator: Option<Arc<dyn Emulator>>,
    /// For a program that nothing can run.
    pub why_not_run: Option<&'static str>,
    pub inspections: Vec<PlannedInspection>,
    /// One for each of the cell's own runs.
    pub entries: Vec<Entry>,
    pub suite: Option<PlannedSuite>,
}

impl Build {
    /// The actions that make its files, and what its runs need beside.
    pub fn producers(&self) -> Vec<ActionId> {
        self.producers_of(&self.product)
    }

    pub(super) fn producers_of(&self, product: &Product) -> Vec<ActionId> {
        let mut files: Vec<_> = product.files().chain(&product.read_back).chain(&product.prepared).collect();
        files.extend(product.suite.iter().map(|suite| &suite.listing));
        if self.emulator.is_some()
            && let Some(detail) = &product.detail
        {
            files.extend(detail.unpublished());
        }
        files.into_iter().filter_map(File::producer).collect()
    }

    /// Those, and its inspections, runs and tests.
    pub fn roots(&self) -> impl Iterator<Item = ActionId> {
        let inspections = self.inspections.iter().map(|inspection| inspection.action);
        let runs = self.own_runs().map(|run| run.action);
        self.producers()
            .into_iter()
            .chain(inspections)
            .chain(runs)
            .chain(self.suite.iter().flat_map(PlannedSuite::roots))
    }

    fn own_runs(&self) -> impl Iterator<Item = &PlannedRun> {
        self.entries.iter().flat_map(|entry| &entry.fate).flatten()
    }

    /// Its tests too.
    pub fn runs(&self) -> impl Iterator<Item = &PlannedRun> {
        self.own_runs().chain(self.suite.iter().flat_map(PlannedSuite::runs))
    }

    /// Those of its tests' programs too.
    pub fn all_inspections(&self) -> impl Iterator<Item = &PlannedInspection> {
        self.inspections.iter().chain(self.suite.iter().flat_map(|suite| &suite.inspections))
    }

    pub(super) fn runnable(&self, cell: &Arc<Cell>) -> Option<Runnable> {
        let gates = PlannedInspection::gates(&self.inspections);
        Some(Runnable { cell: cell.clone(), emulator: self.emulator.clone()?, product: self.product.clone(), gates })
    }

    /// Why no run is planned.
    pub fn why_not_asked(&self) -> &'static str {
        let unasked =
            if self.emulator.is_some() { "this command gives no verdict" } else { "`--no-validate` was given" };
        self.why_not_run.unwrap_or(unasked)
    }
}
