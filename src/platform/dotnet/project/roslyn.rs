//! One assembly from C# sources, with the SDK's compiler.

use std::path::Path;
use std::time::Duration;

use super::description::{Project, Role};
use crate::engine::{Action, ActionId, Arg, Artifact, Command, File, FilePath, Graph, Tool};
use crate::host::Dotnet;
use crate::platform::each_once;

/// The option keeps the scratch folder's path out of the assembly. In it, a comma or an equals sign is written twice.
const COMPILE: &str = r#""$@" "-pathmap:$(pwd -P | sed 's/[,=]/&&/g')=.""#;
const LOG: &str = "_log";

#[derive(Default)]
pub struct Unit {
    pub name: String,
    /// What a label calls it.
    pub title: String,
    pub is_program: bool,
    pub sources: Vec<File>,
    pub options: Vec<Arg>,
    /// The files that `options` name.
    pub inputs: Vec<File>,
    pub references: Vec<File>,
    pub generators: Vec<File>,
}

pub struct Compiled {
    pub action: ActionId,
    pub assembly: File,
    /// Its declarations alone, so that an edit of a method's body does not compile its users again.
    pub declarations: File,
}

/// The compiler, with one class library to compile against.
pub struct Roslyn {
    pub shell: Tool,
    pub dotnet: Dotnet,
    pub class_library: Vec<String>,
    /// Whether errors in the code leave empty files, and the action's report, in place of failing the build.
    pub is_trial: bool,
}

/// An option's value may have commas, which would split it.
fn quoted(option: &str, value: &str) -> String {
    format!("-{option}:\"{value}\"")
}

impl Unit {
    /// One with the options that a new project gets.
    pub fn plain(name: &str, title: &str, sources: Vec<File>) -> Self {
        let options = ["-langversion:latest", "-optimize+", "-unsafe+"].map(Arg::from).into();
        Self { name: name.into(), title: title.into(), sources, options, ..Self::default() }
    }

    /// It still needs its references, and the generators that are projects.
    pub fn of(project: &Project, root: &Path) -> Self {
        let mut unit = Self {
            name: project.name().into(),
            title: project.path.clone(),
            is_program: project.is_program(),
            sources: project.files(Role::Source).cloned().collect(),
            generators: project.files(Role::Generator).cloned().collect(),
            ..Self::default()
        };
        unit.add_properties(project);

        for (number, item) in project.items.iter().enumerate() {
            let file = match item.role {
                Role::Resource | Role::Key => item.file.named(&format!("_inputs/{number}")),
                _ => item.file.clone(),
            };
            let option = match (item.role, &file.artifact) {
                (Role::Resource, _) => format!("-resource:{},\"{}\"", file.name, item.name).into(),
                // Generators find a file's own options by its whole path.
                (Role::Additional, Artifact::Source(path)) => {
                    quoted("additionalfile", &root.join(path).to_string_lossy()).into()
                }
                (Role::Additional, _) => quoted("additionalfile", &file.name).into(),
                // This has the project's path, so it would keep checkouts from sharing results.
                (Role::Options, _) if unit.generators.is_empty() && project.generators.is_empty() => continue,
                (Role::Options, _) => quoted("analyzerconfig", &file.name).into(),
                (Role::Key, _) => {
                    unit.options.push("-publicsign+".into());
                    Arg::Scratch("-keyfile:\"".into(), format!("/{}\"", file.name))
                }
                _ => continue,
            };
            unit.options.push(option);
            unit.inputs.push(file);
        }
        unit
    }

    fn add_properties(&mut self, project: &Project) {
        let flags =
            [("Optimize", "optimize"), ("AllowUnsafeBlocks", "unsafe"), ("CheckForOverflowUnderflow", "checked")];
        for (_, option) in flags.iter().filter(|(property, _)| project.is_set(property)) {
            self.options.push(format!("-{option}+").into());
        }

        let values = [
            ("LangVersion", "langversion"),
            ("Nullable", "nullable"),
            ("StartupObject", "main"),
            ("CodePage", "codepage"),
        ];
        for (property, option) in values.iter().filter(|(property, _)| !project.property(property).is_empty()) {
            self.options.push(format!("-{option}:{}", project.property(property)).into());
        }

        let words = |property| project.property(property).split([',', ' ']).filter(|word| !word.is_empty());
        self.options.extend(words("DefineConstants").map(|name| format!("-define:{name}").into()));
        self.options.extend(words("Features").map(|name| format!("-features:{name}").into()));
        let namespaces = words("InterceptorsNamespaces").collect::<Vec<_>>().join(";");
        if !namespaces.is_empty() {
            // The first is its name before SDK 9.
            for feature in ["InterceptorsPreviewNamespaces", "InterceptorsNamespaces"] {
                self.options.push(quoted("features", &format!("{feature}={namespaces}")).into());
            }
        }
    }
}

fn in_folder(folder: &str, files: &[File]) -> Vec<File> {
    each_once(files.iter().map(|file| file.named(&format!("{folder}/{}", file.name.file_name()))).collect())
}

impl Roslyn {
    pub fn compile(&self, unit: Unit, graph: &mut Graph) -> Compiled {
        let outputs = [format!("{}.dll", unit.name), format!("_declarations/{}.dll", unit.name)];
        let script = if self.is_trial {
            let [assembly, declarations] = &outputs;
            format!(
                "{COMPILE} > {LOG}; case $? in 0) ;; 1) : > {assembly}; : > {declarations};; *) cat {LOG}; exit 1;; esac"
            )
        } else {
            format!("exec {COMPILE}")
        };

        let (references, generators) =
            (in_folder("_references", &unit.references), in_folder("_generators", &unit.generators));
        let compiler = self.dotnet.sdk.join("Roslyn/bincore/csc.dll");
        let command = Dotnet::for_tool(Command::new(&self.shell))
            .args(["-c", &script, "sh", &self.dotnet.tool.path.to_string_lossy(), "exec", &compiler.to_string_lossy()])
            // Warnings are for the project's own build to give, as they differ with the class library.
            .args([
                "-nologo",
                "-noconfig",
                "-nostdlib",
                "-deterministic",
                "-debug-",
                "-warn:0",
                "-skipanalyzers+",
                "-utf8output",
            ])
            .arg(if unit.is_program { "-target:exe" } else { "-target:library" })
            .args([format!("-out:{}", outputs[0]), format!("-refout:{}", outputs[1])])
            .args(self.class_library.iter().map(|path| quoted("r", path)))
            .args(references.iter().map(|file| quoted("r", &file.name)))
            .args(generators.iter().map(|file| quoted("analyzer", &file.name)))
            .args(unit.options)
            .args(unit.sources.iter().map(|source| source.name.as_argument()));
        let command = Command { report: Some(FilePath::new(LOG)), ..command };

        let label = format!("compile {}{}", unit.title, if self.is_trial { " for Mono" } else { "" });
        let inputs = each_once([unit.sources, unit.inputs, references, generators].concat());
        let action = Action::new(label, inputs, &[&outputs[0], &outputs[1]], command.into());
        let action = graph.add(Action { estimate: Duration::from_secs(2), ..action });
        let [assembly, declarations] = <[File; 2]>::try_from(graph.outputs(action)).expect("it has two outputs");
        Compiled { action, assembly, declarations }
    }
}
