//! Runs a graph of actions in parallel and caches their results by content. Knows nothing of phones or KDL.

mod action;
mod codec;
mod depfile;
mod digest;
mod files;
mod graph;
pub mod interrupt;
mod outcome;
mod path;
mod perform;
mod process;
mod publish;
mod schedule;
mod scratch;
mod store;
mod workspace;

pub use action::{Accept, Action, Arg, Artifact, Builtin, Command, Dir, File, Tool, Work};
pub use digest::Digest;
pub use files::Files;
pub use graph::{ActionId, Graph};
pub use outcome::{Ending, Outcome};
pub use path::FilePath;
pub use process::fixed_environment;
pub use schedule::{Event, Finished, Results};
pub use workspace::{Locations, Workspace};
