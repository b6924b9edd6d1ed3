//! A command of the user's own that makes files.

use super::{Located, Template};
use crate::engine::FilePath;

/// What `sources`, `includes` or `inputs` name.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum Input {
    Path(FilePath),
    /// The outputs of the step with this name.
    Step(String),
}

#[derive(Debug)]
pub enum Pattern {
    Known(Vec<Input>),
    /// A path or glob with placeholders, which can only be looked up once they are filled.
    Late(Located<Template>),
}

#[derive(Debug)]
pub struct Step {
    pub name: Located<String>,
    /// That of its manifest file, and so the one that its command sees itself in.
    pub folder: FilePath,
    pub each: Option<Pattern>,
    pub command: Vec<Located<Template>>,
    pub inputs: Vec<Pattern>,
    pub outputs: Vec<Located<Template>>,
    /// The steps whose outputs it reads.
    pub needs: Vec<Located<String>>,
    /// Whether it, or a step that it needs, uses `{device}`.
    pub per_device: bool,
}
