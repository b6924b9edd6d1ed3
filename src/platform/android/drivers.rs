//! Compiles the programs that runs call a target's libraries from: C and C++ for glibc, and Java for OpenJDK.

use crate::engine::{Action, Arg, Command, File, FilePath, Gather, Graph};
use crate::host::Java;
use crate::model::{Cell, Code, Finding, Findings, Run};
use crate::platform::toolchain::cfamily::{self, Compiler};
use crate::platform::{HeaderFolder, Materials};

/// Where a run has its driver's files.
pub const FOLDER: &str = "_driver";

/// The files that a run's `driver` names. The first has `main`.
#[derive(Clone, PartialEq)]
pub struct Driver(Vec<FilePath>);

impl Driver {
    pub fn of(run: &Run) -> Option<Self> {
        let first = run.driver.clone()?;
        Some(Self([vec![first], run.driver_files.clone()].concat()))
    }

    /// Each of a cell's drivers once.
    pub fn all(cell: &Cell) -> Result<Vec<Self>, Findings> {
        let mut drivers = Vec::new();
        for run in &cell.recipe.runs {
            let Some(driver) = Self::of(run).filter(|driver| !drivers.contains(driver)) else { continue };
            let known = if driver.is_java() { &["java", "jar"] } else { cfamily::WITH_ASSEMBLY };
            if let Some(path) = driver.0.iter().find(|path| !known.contains(&path.extension())) {
                let fix =
                    "name C or C++ sources; or the .java file that has `main`, and then other .java and .jar files";
                let finding = Finding::error(Code::Manifest, format!("`{path}` cannot be a part of this driver"));
                return Err(finding.fix(fix).at(&run.place).into());
            }
            drivers.push(driver);
        }
        Ok(drivers)
    }

    pub fn is_java(&self) -> bool {
        self.0[0].extension() == "java"
    }

    pub fn has_cxx(&self) -> bool {
        !self.is_java() && self.0.iter().any(cfamily::is_cxx)
    }

    pub fn main_class(&self) -> &str {
        self.0[0].stem()
    }

    /// Makes a shared library, which the layer links with the app's. `app` is the unpacked folder.
    pub fn compile_c(
        &self,
        cell: &Cell,
        compiler: &Compiler,
        includes: &[HeaderFolder],
        app: &File,
        graph: &mut Graph,
    ) -> File {
        let materials = Materials {
            sources: self.0.iter().map(File::source).collect(),
            includes: includes.to_vec(),
            inputs: vec![app.clone()],
            ..Materials::default()
        };
        let headers = Arg::Scratch("-I".into(), format!("/{}/include", app.name));
        let with_flags = |command: &Command| command.clone().arg("-funwind-tables").arg(headers.clone());
        let compiler =
            Compiler { c: with_flags(&compiler.c), cxx: compiler.cxx.as_ref().map(with_flags), ..compiler.clone() };
        let mut compiled = compiler.compile(cell, &materials, &[], graph);
        compiled.link_inputs.clear();

        // Its own C++ runtime stays inside it, apart from the one that the libraries have.
        let (command, inputs) = compiler.link(cell, &compiled, &[]);
        let command = command.args(["-shared", "-static-libgcc", "-static-libstdc++", "-Wl,--exclude-libs,ALL"]);
        let command = command.args(["-lm", "-o", "driver.so"]);
        graph.produce(Action::new(format!("link the driver {}", self.0[0]), inputs, &["driver.so"], command.into()))
    }

    /// Returns the folder of its classes, and its jars.
    pub fn compile_java(&self, java: &Java, app: &File, graph: &mut Graph) -> Vec<File> {
        let (jars, sources): (Vec<_>, Vec<_>) = self.0.iter().partition(|path| path.extension() == "jar");
        let place_jar = |(index, path): (usize, &FilePath)| File::source(path).named(&format!("jars/{index}.jar"));
        let jars: Vec<_> = jars.into_iter().enumerate().map(place_jar).collect();
        let sources: Vec<_> = sources.into_iter().map(File::source).collect();

        let class_path = format!("jars/*:{}/classes/*", app.name);
        let command =
            java.compiler.clone().args(["-encoding", "UTF-8", "-proc:none", "-d", "classes", "-cp", &class_path]);
        let command = command.args(sources.iter().map(|source| source.name.as_argument()));
        let inputs = [sources, jars.clone(), vec![app.clone()]].concat();
        let action = Action::new(format!("compile {}", self.0[0]), inputs, &[], command.into());
        let (_, classes) = Gather::matching(FilePath::new("classes"), vec!["**".into()]).add(action, graph);
        [vec![classes.named("classes")], jars].concat()
    }
}
