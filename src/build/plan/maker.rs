//! Plans more of a cell once something has run: other bytes for it, or the programs of its tests.

use std::sync::Arc;

use super::{Build, Planned};
use crate::engine::Graph;
use crate::model::{Cell, Findings, Variant};
use crate::platform::Product;
use crate::platform::suite::TestProgram;

#[derive(Clone, Copy)]
pub(super) struct Maker<'a> {
    pub planned: &'a Planned,
    pub build: &'a Build,
    pub all: &'a [Planned],
}

impl Maker<'_> {
    fn deps(&self) -> Result<Vec<&Product>, Findings> {
        self.planned.deps.iter().map(|&dep| self.all[dep].product()).collect()
    }

    fn prepared(&self, cell: &Cell, mut product: Product, graph: &mut Graph) -> Product {
        if let Some(emulator) = &self.build.emulator
            && !product.is_only_tests()
        {
            product.prepared = emulator.prepare(cell, &product, graph);
        }
        product
    }

    /// That of the cell's own program, or else of one of its tests'.
    pub fn twin(
        &self,
        variant: Variant,
        program: Option<&TestProgram>,
        graph: &mut Graph,
    ) -> Result<(Arc<Cell>, Product), Findings> {
        let cell = Arc::new(self.planned.cell.twin(variant));
        graph.set_owner(cell.name());
        let whole = self.build.toolchain.plan(cell.maker(), &self.planned.materials, &self.deps()?, graph)?;
        let product = match program {
            Some(program) => self.test_program(&cell, &whole, program, graph)?,
            None => self.prepared(&cell, whole, graph),
        };
        Ok((cell, product))
    }

    /// `whole` is what the build of `cell` makes.
    pub fn test_program(
        &self,
        cell: &Cell,
        whole: &Product,
        program: &TestProgram,
        graph: &mut Graph,
    ) -> Result<Product, Findings> {
        let files = whole.suite.as_ref().expect("its build has listed the program").files_of(program);
        let product =
            self.build.toolchain.test_program(cell.maker(), &self.planned.materials, &files, &self.deps()?, graph)?;
        Ok(self.prepared(cell, product, graph))
    }
}
