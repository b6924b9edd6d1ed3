//! One unit of work, described fully enough that equal descriptions give equal results.

use std::borrow::Cow;
use std::fmt;
use std::hash::BuildHasher;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use foldhash::quality::FixedState;
use serde::{Deserialize, Serialize};

use super::{ActionId, Digest, FilePath, Gather, Offer, Outcome, codec};

/// Where a file's contents come from.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub enum Artifact {
    Source(FilePath),
    Output(ActionId, u32),
    /// All that an action has gathered, by the index of its listing. See `Gather`.
    Folder(ActionId, u32),
    /// One of those files, by its name.
    Member(ActionId, FilePath),
    /// Text that is known when the graph is made.
    Embedded(Cow<'static, str>),
}

/// An artifact under the name by which an action, or the user, sees it.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct File {
    pub name: FilePath,
    pub artifact: Artifact,
}

impl File {
    pub fn source(path: &FilePath) -> Self {
        Self { name: path.clone(), artifact: Artifact::Source(path.clone()) }
    }

    pub fn embedded(name: &str, text: impl Into<Cow<'static, str>>) -> Self {
        Self { name: FilePath::new(name), artifact: Artifact::Embedded(text.into()) }
    }

    pub fn named(&self, name: &str) -> Self {
        Self { name: FilePath::new(name), artifact: self.artifact.clone() }
    }

    pub fn is_folder(&self) -> bool {
        matches!(self.artifact, Artifact::Folder(..))
    }

    pub fn producer(&self) -> Option<ActionId> {
        match self.artifact {
            Artifact::Output(action, _) | Artifact::Folder(action, _) | Artifact::Member(action, _) => Some(action),
            _ => None,
        }
    }
}

#[derive(Clone)]
pub struct Action {
    /// For people, such as "compile main.c". No part of the key.
    pub label: String,
    pub inputs: Vec<File>,
    /// Built first and put in the scratch folder, but part of the result only if the command reads them.
    pub offered: Offer,
    /// Actions that have to be accepted first, though it reads nothing of theirs. No part of the key.
    pub after: Vec<ActionId>,
    /// Relative to the scratch folder.
    pub outputs: Vec<FilePath>,
    pub work: Work,
    /// A guess at how long it takes, for as long as there is no record.
    pub estimate: Duration,
    pub caching: Caching,
    /// From 1, it tells apart actions that do the same. They always run, and leave no result.
    pub repetition: u16,
    pub pool: Option<Pool>,
}

/// Who may use an action's result.
#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Caching {
    /// Any machine may, through a remote cache, and a worker may produce it.
    Shared,
    /// Only this machine may, because the action asks something that is attached to it. `scope` joins the key, and
    /// stands for whatever chooses the thing that is asked.
    Local { scope: Digest },
}

/// The actions of one pool run one at a time, however many jobs there are.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Pool(u64);

impl Pool {
    /// Equal names give the same pool.
    pub fn named(name: &(impl Serialize + ?Sized)) -> Self {
        Self(FixedState::default().hash_one(codec::encode(name)))
    }
}

impl Action {
    pub fn new(label: String, inputs: Vec<File>, outputs: &[&str], work: Work) -> Self {
        let outputs = outputs.iter().map(|name| FilePath::new(name)).collect();
        Self {
            label,
            inputs,
            offered: Offer::default(),
            repetition: 0,
            after: Vec::new(),
            outputs,
            work,
            estimate: Duration::from_millis(300),
            caching: Caching::Shared,
            pool: None,
        }
    }

    pub fn command(&self) -> Option<Command> {
        match &self.work {
            Work::Spawn(packed) => Some(packed.unpack()),
            Work::Call(_) => None,
        }
    }
}

#[derive(Clone)]
pub enum Work {
    Spawn(Packed),
    Call(Arc<dyn Builtin>),
}

impl From<Command> for Work {
    fn from(command: Command) -> Self {
        Self::Spawn(Packed { bytes: codec::encode(&command).as_slice().into(), tool: command.tool })
    }
}

/// A command as its key holds it. That takes a fraction of the memory, and most commands of a build never run.
#[derive(Clone)]
pub struct Packed {
    pub(super) bytes: Box<[u8]>,
    /// The bytes say what it is, but not where.
    tool: Tool,
}

impl Packed {
    pub fn unpack(&self) -> Command {
        Command { tool: self.tool.clone(), ..postcard::from_bytes(&self.bytes).expect("a command was packed") }
    }
}

/// Work done inside this process, and cached like any other.
pub trait Builtin: Send + Sync {
    /// Differs between any two calls that could answer differently for the same inputs.
    fn identity(&self) -> Digest;

    /// Returns the contents of the action's output if it has one, and otherwise the outcome's report.
    fn call(&self, inputs: &[(&FilePath, Vec<u8>)]) -> anyhow::Result<Vec<u8>>;

    /// Whether its output has to be executable.
    fn makes_program(&self) -> bool {
        false
    }
}

/// Decides whether an outcome counts as a success, and may be cached. Without one, exit code 0 does.
pub trait Accept: Send + Sync {
    fn accepts(&self, outcome: &Outcome) -> bool;
}

/// A program on this machine. Keys hold what it is, not where.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tool {
    /// What it is called by. One file can be several tools, told apart by that.
    pub name: Arc<str>,
    /// Covers its contents, and those of the programs and data that it relies on.
    pub identity: Digest,
    /// If it is relative, the tool is one of the action's inputs.
    #[serde(skip)]
    pub path: Arc<PathBuf>,
    /// The files behind `identity`. If one changes during the build, results are not stored.
    #[serde(skip)]
    pub parts: Arc<[PathBuf]>,
    /// Folders that lead its `PATH`, so that it finds those programs.
    #[serde(skip)]
    pub search: Arc<[PathBuf]>,
}

impl Tool {
    /// A program that is one of its action's inputs, and so is in the key already.
    pub fn among_inputs(name: &str) -> Self {
        Self {
            name: name.into(),
            identity: Digest::of_bytes(&[]),
            path: Arc::new(name.into()),
            parts: Arc::default(),
            search: Arc::default(),
        }
    }

    /// The same program, where `other` decides its results too.
    pub fn relying_on(&self, other: &Self) -> Self {
        let parts = [&*self.parts, &*other.parts].concat().into();
        Self { identity: Digest::of_value(&(self.identity, other.identity)), parts, ..self.clone() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Arg {
    Text(String),
    /// The scratch folder's path between two texts. The path differs from run to run, so keys leave it out.
    Scratch(String, String),
    /// Several, with nothing between them.
    Joined(Vec<Arg>),
}

impl Arg {
    pub fn in_scratch(name: &str) -> Self {
        Self::Scratch(String::new(), format!("/{name}"))
    }
}

/// As it would be written if the project's folder were the scratch folder.
impl fmt::Display for Arg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Scratch(before, after) => write!(f, "{before}.{after}"),
            Self::Joined(parts) => parts.iter().try_for_each(|part| part.fmt(f)),
        }
    }
}

impl<T: Into<String>> From<T> for Arg {
    fn from(text: T) -> Self {
        Self::Text(text.into())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug, Serialize, Deserialize)]
pub enum Dir {
    /// A folder that holds the declared inputs and nothing else.
    Scratch,
    /// The same, for another build system. That may change its folder and split paths at spaces, so it is told an
    /// absolute and plain path. It may compare its inputs' times, so they all have the same.
    Tree,
    /// The project's folder, for a tool that finds its own inputs.
    Project,
}

/// A file in the scratch folder, in make's syntax, in which a command lists further inputs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Depfile {
    pub name: FilePath,
    pub lists: Listed,
}

#[derive(Clone, Copy, PartialEq, Debug, Serialize, Deserialize)]
pub enum Listed {
    Files,
    /// As GNU's assembler and linker do, which list other things too.
    FilesAmongWords,
    /// Files, folders whose entries count, and files that count by being absent.
    Paths,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command {
    pub tool: Tool,
    pub args: Vec<Arg>,
    /// Added to a fixed environment.
    pub env: Vec<(String, Arg)>,
    /// The starts of the names of variables that it gets from this process. They say how to reach something, such as a
    /// registry or a phone. As they may hold secrets, no key or record has their values.
    pub inherited: Vec<String>,
    pub dir: Dir,
    /// For a test: where it starts, below the scratch folder. It finds that as `ROOT`, and gets offered files as it asks.
    pub folder: Option<FilePath>,
    /// Names the folder in which a command with `Dir::Tree` builds again and again. See `tree`.
    pub tree: Option<Digest>,
    pub timeout: Option<Duration>,
    /// False for a tool that reads far more than its result depends on, as a browser does.
    pub is_observed: bool,
    /// These two say what it read where it cannot be observed.
    pub depfiles: Vec<Depfile>,
    /// For a compiler: the project's folders in which it looks for the files that its depfile names.
    pub header_folders: Option<Vec<FilePath>>,
    /// Whether it gets the jobserver, to run jobs of its own.
    pub shares_jobs: bool,
    /// A file in the scratch folder that becomes the outcome's report, if the command writes it.
    pub report: Option<FilePath>,
    pub gather: Option<Gather>,
    /// A folder that holds only inputs, which the command does not change. If they are many, it is kept between builds.
    pub input_folder: Option<FilePath>,
    /// Whether those can make it read nothing but what its depfiles then list, as with a linker's plain objects.
    pub has_plain_inputs: bool,
}

impl Command {
    pub fn new(tool: &Tool) -> Self {
        Self {
            tool: tool.clone(),
            args: Vec::new(),
            env: Vec::new(),
            inherited: Vec::new(),
            dir: Dir::Scratch,
            folder: None,
            tree: None,
            timeout: None,
            is_observed: true,
            depfiles: Vec::new(),
            header_folders: None,
            shares_jobs: false,
            report: None,
            gather: None,
            input_folder: None,
            has_plain_inputs: false,
        }
    }

    pub fn arg(mut self, arg: impl Into<Arg>) -> Self {
        self.args.push(arg.into());
        self
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<Arg>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    pub fn inheriting(self, starts: &[&str]) -> Self {
        Self { inherited: starts.iter().map(|&start| start.into()).collect(), ..self }
    }

    pub fn env(mut self, name: &str, value: impl Into<Arg>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }
}
