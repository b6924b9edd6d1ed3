//! `toolchain="dotnet"`: projects in the SDK's style, on Mono and on the SDK's own runtime.

use crate::project::{KEPT, Project, Report, assert_has};

const PHONE: &str = "device \"d\" { arch \"x86_64\"; aot-only #true; }\n";
const TO_RULES: &str = r#"<ProjectReference Include="..\Rules\Rules.csproj" />"#;

fn csproj(properties: &str, items: &str) -> String {
    format!(
        "<Project Sdk=\"Microsoft.NET.Sdk\">\n<PropertyGroup><ImplicitUsings>enable</ImplicitUsings>\
         <LangVersion>latest</LangVersion>{properties}</PropertyGroup>\n<ItemGroup>{items}</ItemGroup>\n</Project>\n"
    )
}

fn program(items: &str) -> String {
    csproj("<TargetFramework>net8.0</TargetFramework><OutputType>Exe</OutputType>", items)
}

/// Target "game" on device "d", from `Game/Program.cs`.
pub fn game(target: &str, source: &str) -> Project {
    let manifest =
        format!("{PHONE}target \"game\" toolchain=\"dotnet\" {{\nproject \"Game/Game.csproj\"\n{target}\n}}\n");
    let project = Project::sharing_cache(&manifest).with_dotnet();
    project.write("Game/Game.csproj", program("")).write("Game/Program.cs", source);
    project
}

fn add_rules(project: &Project) {
    let frameworks = "<TargetFrameworks>net8.0-ios;netstandard2.1</TargetFrameworks>";
    let items = r#"<Compile Remove="Editor/**" /><EmbeddedResource Include="ranks.txt" /><InternalsVisibleTo Include="Game" />"#;
    project.write("Rules/Rules.csproj", csproj(&format!("{frameworks}<DefineConstants>DECK</DefineConstants>"), items));
    project
        .write("Rules/Editor/Broken.cs", "left out")
        .write("Rules/obj/Old.cs", "left out")
        .write("Rules/ranks.txt", "ace");
    project.write(
        "Rules/Cards; $(all).cs",
        r#"namespace Rules;
        public static class Cards {
        #if DECK
            internal static string Top => new StreamReader(typeof(Cards).Assembly.GetManifestResourceStream("Rules.ranks.txt")).ReadToEnd();
        #endif
            public static int Count => 52;
        }"#,
    );
}

fn held(cell: &Report) -> Vec<&str> {
    cell["held"].as_array().unwrap().iter().map(|name| name.as_str().unwrap()).collect()
}

#[test]
fn todays_csharp_runs_under_full_aot_and_an_edit_does_only_its_own_work() {
    let source = r#"Console.WriteLine(new Hand { Top = Rules.Cards.Top } with { Size = Rules.Cards.Count } + File.ReadAllText("data/a.txt"));
        record Hand { public required string Top { get; init; } public int Size { get; init; } }"#;
    let project = game(r#"run "r" { expect stdout="{ Top = ace, Size = 52 }!"; }"#, source);
    add_rules(&project);
    let content = r#"<None Update="data/a.txt" CopyToOutputDirectory="PreserveNewest" />"#;
    project.write("Game/Game.csproj", program(&format!("{TO_RULES}{content}"))).write("Game/data/a.txt", "!");

    let before = project.tree("Game");
    assert_eq!(held(&project.json("build", 0).cell("game/d")), ["cpu", "aot-only", "page-size", "trampolines"]);
    assert_eq!(project.tree("Game"), before);
    assert!(!project.has("Game/bin") && !project.has("Game/obj") && project.has("out/d/game/Rules.dll.so"));
    project.settle("build");

    let cards = project.read("Rules/Cards; $(all).cs");
    project.write("Rules/Cards; $(all).cs", cards.replace("52", &std::process::id().to_string()));
    let (_, progress) = project.run("build", 1);
    assert_has(&progress, "compile Rules/Rules.csproj");
    assert!(!progress.contains("MSBuild") && !progress.contains("compile Game/"), "{progress}");

    project.write("Rules/Cards; $(all).cs", cards).write("Rules/New/More.cs", "class More { int Broken => Nothing; }");
    let error = project.json("build", 1).cell("game/d").error("action-failed");
    assert_has(&error.to_string(), "Rules/New/More.cs(1,28): error CS0103");
}

#[test]
fn what_monos_library_lacks_runs_on_the_sdks_runtime_and_held_says_so() {
    let source = r#"
        Console.WriteLine(System.Text.Json.JsonSerializer.Serialize(new[] { 1, 2 }) + " " + Patterns.Word().Match("1 one").Value);
        Console.WriteLine(System.Linq.Expressions.Expression.Lambda<Func<int>>(System.Linq.Expressions.Expression.Constant(7)).Compile()());
        if (args[0] == "emit") try { new System.Reflection.Emit.DynamicMethod("m", null, null); } catch (NotSupportedException) { }
        if (args[0] == "heap") try { GC.KeepAlive(new byte[40 << 20]); } catch (OutOfMemoryException) { }
        if (args[0] == "loop") Thread.Sleep(-1);
        partial class Patterns { [System.Text.RegularExpressions.GeneratedRegex("[a-z]+")] public static partial System.Text.RegularExpressions.Regex Word(); }"#;
    let runs = r#"heap max="32MiB"
        run "fine" { args "fine"; expect stdout="[1,2] one\n7"; }
        run "loop" { args "loop"; until stdout="one\n7"; }
        run "emit" { args "emit"; }
        run "heap" { args "heap"; }"#;
    let project = game(runs, source);
    let cell = project.json("build", 1).cell("game/d");
    assert_eq!(cell.results(), "fine passed, loop passed, emit failed, heap failed", "{:#}", cell.0);
    assert_eq!(
        (cell.failed_runs("jit-required"), cell.failed_runs("heap-exhausted")),
        (vec!["emit".into()], vec!["heap".into()])
    );

    let cell = project.json("build --run fine", 0).cell("game/d");
    assert!(cell.text("emulator").starts_with(".NET 10") && held(&cell).is_empty(), "{:#}", cell.0);
    assert_has(&cell["findings"].to_string(), "Game/Program.cs");
    assert_eq!(cell.findings("warning", "jit-required").len(), 1, "an expression tree is interpreted there");
    project.json("build --run fine --require-held aot-only", 1);
    project.json("build --run emit --set aot-only=false", 0);
    let needed = project.json("fit --set aot-only=false", 0).cell("game/d").number("/fit/heap.max/needed");
    assert!((40 << 20..64 << 20).contains(&needed), "{needed}");
}

#[test]
fn the_sdks_runtime_is_seen_at_a_short_peak_and_in_a_full_heap() {
    let source = r#"
        Console.WriteLine(System.Text.Json.JsonSerializer.Serialize(1));
        if (args[0] == "peak") { Hold(40_000); for (int i = 0; i < 4; i++) GC.Collect(); }
        if (args[0] == "full") try { Hold(int.MaxValue); } catch (OutOfMemoryException) { }
        if (args[0] == "own") try { throw new OutOfMemoryException("the pool is empty"); } catch (OutOfMemoryException) { }
        static void Hold(int count) { var all = new LinkedList<byte[]>(); while (all.Count < count) all.AddLast(new byte[1000]); }"#;
    let runs = r#"heap max="64MiB"
        run "peak" { args "peak"; }
        run "full" { args "full"; }
        run "own" { args "own"; }"#;
    let project = game(runs, source);
    let cell = project.json("build", 1).cell("game/d");
    assert_eq!(cell.results(), "peak passed, full failed, own passed", "{:#}", cell.0);
    assert_eq!(cell.failed_runs("heap-exhausted"), ["full"]);
    let peak = project.json("build --run peak", 0).cell("game/d").number("/metrics/peak-heap");
    assert!((40 << 20..64 << 20).contains(&peak), "{peak}");
}

#[test]
fn a_library_has_its_kind_from_its_project_and_runs_under_a_driver() {
    let project = Project::sharing_cache(&format!(
        r#"{PHONE}target "rules" toolchain="dotnet" {{ project "Rules/Rules.csproj"; }}
        target "tried" toolchain="dotnet" {{
            project "Rules/Rules.csproj" framework="netstandard2.1"
            run "right" {{ driver "Right.cs"; expect stdout="52"; }}
            run "wrong" {{ driver "Wrong.cs"; }}
        }}
        target "old" toolchain="mono" {{ sources "Old.cs"; deps "rules"; }}"#
    ))
    .with_dotnet();
    add_rules(&project);
    project.write("Right.cs", "Console.WriteLine(Rules.Cards.Count);").write("Wrong.cs", "return Rules.Cards.Count;");
    project.write("Old.cs", "class Old { static int Main() { return Rules.Cards.Count - 52; } }");

    let report = project.json("build", 1);
    assert_eq!(report.statuses(), "rules/d built, tried/d failed, old/d passed", "{:#}", report.0);
    assert_eq!(report.cell("tried/d").results(), "right passed, wrong failed");
    assert!(project.tree("out/d/tried").keys().all(|name| !name.contains("Driver")));

    project.manifest(&project.read("mobile.kdl").replace(r#"driver "Wrong.cs"; "#, ""));
    assert_has(project.json("build tried", 2).cell("tried/d").error("bad-input").text("message"), "makes a library");
    project.manifest(&project.read("mobile.kdl").replace("netstandard2.1", "net6.0"));
    let error = project.json("build tried", 1).cell("tried/d").error("action-failed");
    assert_has(error.text("message"), "built for netstandard2.1, and not for net6.0");
}

#[test]
fn packages_come_from_a_feed_and_a_generator_may_be_a_project() {
    let project = game(r#"run "r" { expect stdout="7 made"; }"#, r#"Console.WriteLine($"{Dice.Roll()} {Made.Word}");"#);
    project.write("Dice.cs", "public static class Dice { public static int Roll() { return 7; } }");
    let about = "<id>Dice</id><version>1.0.0</version><authors>-</authors><description>-</description>";
    project.write("package/Dice.nuspec", format!("<package><metadata>{about}</metadata></package>"));
    project.sh("mkdir -p feed package/lib/netstandard2.0 && mcs -target:library Dice.cs -out:package/lib/netstandard2.0/Dice.dll");
    project.write(
        "nuget.config",
        r#"<configuration><packageSources><clear /><add key="own" value="feed" /></packageSources></configuration>"#,
    );

    let of_compiler = ["Microsoft.CodeAnalysis", "Microsoft.CodeAnalysis.CSharp"].map(|name| {
        format!(r#"<Reference Include="{name}" HintPath="$(MSBuildExtensionsPath)/Roslyn/bincore/{name}.dll" />"#)
    });
    project.write(
        "Maker/Maker.csproj",
        csproj("<TargetFramework>netstandard2.0</TargetFramework>", &of_compiler.concat()),
    );
    project.write(
        "Maker/Maker.cs",
        r#"using Microsoft.CodeAnalysis;
        [Generator] public class Maker : IIncrementalGenerator {
            public void Initialize(IncrementalGeneratorInitializationContext context) => context.RegisterSourceOutput(
                context.AdditionalTextsProvider,
                (output, file) => output.AddSource("Made", $"static class Made {{ public const string Word = \"{file.GetText()}\"; }}"));
        }"#,
    );
    let items = r#"<PackageReference Include="Dice" Version="1.0.0" /><AdditionalFiles Include="word.txt" />
        <ProjectReference Include="../Maker/Maker.csproj" OutputItemType="Analyzer" ReferenceOutputAssembly="false" />"#;
    project.write("Game/Game.csproj", program(items)).write("Game/word.txt", "made");

    assert_has(
        project.json("build", 1).cell("game/d").error("action-failed").text("message"),
        "NuGet cannot get its packages",
    );
    project.sh("cd package && zip -qr ../feed/Dice.1.0.0.nupkg .");
    let cell = project.json("build", 0).cell("game/d");
    assert!(
        held(&cell).contains(&"trampolines")
            && project.has("out/d/game/Dice.dll.so")
            && !project.has("out/d/game/Maker.dll")
    );

    std::fs::remove_dir_all(project.beside("home").join(".nuget/packages")).unwrap();
    project.write("Game/word.txt", "other");
    project.json("build", 1).cell("game/d").error("unexpected-output");
}

#[test]
fn init_reads_a_solution() {
    let project = Project::new("").with_dotnet();
    std::fs::remove_file(project.root.join("mobile.kdl")).unwrap();
    add_rules(&project);
    let library = |items| csproj("<TargetFramework>net8.0</TargetFramework>", items);
    project.write(
        "Game/Game.csproj",
        program(TO_RULES).replace("</OutputType>", "</OutputType><PublishAot>true</PublishAot>"),
    );
    project.write("Tests/Tests.csproj", library(r#"<PackageReference Include="xunit" Version="2.9.0" />"#));
    project.write("App/App.csproj", program("").replace("net8.0", "net8.0-android"));
    project.write("Alone/Alone.csproj", library("")).write("Stray/Stray.csproj", library(""));
    let line = |name| {
        format!("Project(\"{{FAE04EC0}}\") = \"{name}\", \"{name}\\{name}.csproj\", \"{{1}}\"\r\nEndProject\r\n")
    };
    project.write("All.sln", format!("\u{feff}{}", ["Game", "Rules", "Tests", "App", "Alone"].map(line).concat()));

    let (said, _) = project.run("init", 0);
    for part in ["with Game and Alone", "Tests/Tests.csproj", "App/App.csproj", "Stray/Stray.csproj"] {
        assert_has(&said, part);
    }
    assert_has(&project.read("mobile.kdl"), "project \"Game/Game.csproj\"\n    runtime \"nativeaot\"");
    project.json("check", 0);
}

#[test]
fn a_missing_sdk_and_a_project_of_the_old_style_are_named() {
    let project = game("", "");
    project.write("Game/Game.csproj", "<Project><PropertyGroup><OutputType>Exe</OutputType></PropertyGroup></Project>");
    assert_has(
        project.json("build", 1).cell("game/d").error("action-failed").text("message"),
        "no C# project in the SDK's style",
    );

    project.manifest(&(project.read("mobile.kdl") + "toolchain \"dotnet\" { version \"8.0.9\"; }\n"));
    let (said, _) = project.run("doctor", 3);
    for part in ["no .NET SDK 8.0.9", "this machine has 10.0", "micromamba|conda-forge"] {
        assert!(part.split('|').any(|words| said.contains(words)), "{part} is not in {said}");
    }
}

#[test]
#[ignore = "slow; integration/test.sh --all runs it"]
fn install_missing_gets_the_oldest_sdk_that_is_known_to_work() {
    let project = game(r#"run "r" { expect stdout="3"; }"#, "Console.WriteLine(Rules.Cards.Top.Length);");
    add_rules(&project);
    project.write("Game/Game.csproj", program(TO_RULES));
    project.manifest(&(project.read("mobile.kdl") + "toolchain \"dotnet\" { version \"8\"; }\n"));
    assert!(held(&project.json("build --install-missing", 0).cell("game/d")).contains(&"trampolines"));
    assert_has(&project.run("doctor", 0).0, &format!("{KEPT}/tools/dotnet-sdk-8"));
    project.write("Game/Program.cs", "Console.WriteLine((Half)3);");
    assert!(project.json("build", 0).cell("game/d").text("emulator").starts_with(".NET 8"));
}
