//! Runs a graph of actions in parallel and caches their results by content. Knows nothing of phones or KDL.

mod action;
mod answers;
mod codec;
mod depfile;
mod digest;
mod fact;
mod fault;
mod files;
mod fingerprint;
mod gather;
mod graph;
mod hashes;
mod includes;
pub mod interrupt;
mod jobs;
mod journal;
mod kept;
mod key;
mod listed;
mod log;
mod observe;
mod outcome;
mod path;
mod perform;
mod process;
mod publish;
mod queue;
mod recall;
#[cfg_attr(not(feature = "remote"), allow(dead_code, reason = "only the client reads some fields"))]
pub mod remote;
mod replace;
mod results;
mod room;
mod schedule;
mod scratch;
pub mod shell;
mod snapshot;
mod spawn;
mod spill;
mod store;
mod upkeep;
mod watch;
mod workspace;

pub use action::{
    Accept, Action, Arg, Artifact, Builtin, Caching, Command, Depfile, Dir, File, Listed, Pool, Tool, Work,
};
pub use depfile::prerequisites;
pub use digest::Digest;
pub use fault::Fault;
pub use files::{Files, OUT};
pub use gather::Gather;
pub use graph::{ActionId, Graph};
pub use jobs::{Jobs, MOST_JOBS};
pub use observe::{keep, loader_of, without_links};
pub use outcome::{Ending, Outcome};
pub use path::FilePath;
pub use process::{capture, capture_while, fixed_environment, inherited, inherited_digest};
pub use replace::{create_folders, replace_whole};
pub use results::{Finished, Results};
pub use schedule::{Event, Planner, Policy};
pub use snapshot::Snapshot;
pub use store::Store;
pub use upkeep::Usage;
pub use watch::Watchlist;
pub use workspace::{Locations, Workspace};
