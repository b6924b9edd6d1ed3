//! Finished assemblies: in `inspect`, in `references`, and under a driver.

use crate::project::{Project, Report, assert_has};

const EMITS: &str =
    "public class A { public object Make() { return new System.Reflection.Emit.DynamicMethod(\"m\", null, null); } }";
const REFLECTS: &str = "public class A { public object Close(System.Type t) { return t.MakeGenericType(t); } }";

fn symbols(report: &Report) -> Vec<String> {
    report.findings("warning", "jit-required").iter().map(|finding| finding.text("symbol").to_owned()).collect()
}

fn compile(project: &Project, source: &str, output: &str, options: &str) {
    project.write("Source.cs", source);
    project.sh(&format!("mkdir -p \"$(dirname {output})\" && mcs -target:library Source.cs -out:{output} {options}"));
}

#[test]
fn inspect_takes_the_build_of_a_package_that_the_devices_runtime_would() {
    let project = Project::new("device \"aot\" { runtime \"nativeaot\"; }");
    compile(&project, EMITS, "nuget/lib/netstandard2.0/A.dll", "");
    compile(&project, REFLECTS, "nuget/lib/net8.0/A.dll", "");
    compile(&project, EMITS, "nuget/tools/Tool.dll", "");
    project.sh("cd nuget && zip -qr ../A.nupkg .");

    assert_eq!(symbols(&project.json("inspect A.nupkg -d iphone-15", 0)), ["A.Make"]);
    assert_eq!(symbols(&project.json("inspect A.nupkg -d aot", 0)), ["A.Close"]);
    assert_eq!(symbols(&project.json("inspect nuget/lib/net8.0/A.dll -d aot", 0)), ["A.Close"]);
    assert!(symbols(&project.json("inspect A.nupkg -d pixel-8", 0)).is_empty());

    project.sh("head -c 700 nuget/tools/Tool.dll > Cut.dll");
    assert_has(&project.json("inspect Cut.dll -d aot", 2).to_string(), "cannot use Cut.dll");
}

#[test]
fn inspect_reads_unitys_packages_without_the_editors_code() {
    let project = Project::new("");
    compile(&project, EMITS, "package/Runtime/A.dll", "");
    compile(&project, &EMITS.replace("Make", "Edit"), "package/Editor/B.dll", "");
    project.write("assets/1/pathname", "Assets/Plugins/A.dll\n00").write("assets/2/pathname", "Assets/Editor/B.dll");
    project.sh("cp package/Runtime/A.dll assets/1/asset && cp package/Editor/B.dll assets/2/asset");
    project.sh("tar czf a.tgz package && tar czf a.unitypackage -C assets . && head -c 200 a.tgz > cut.tgz");

    for name in ["package", "a.tgz", "a.unitypackage"] {
        assert_eq!(symbols(&project.json(&format!("inspect {name} -d iphone-15"), 0)), ["A.Make"], "{name}");
    }
    assert_has(&project.json("inspect cut.tgz -d iphone-15", 2).to_string(), "cannot use cut.tgz");
}

#[test]
fn a_library_for_net_standard_needs_only_the_parts_that_it_uses() {
    let target = r#"output "Dice.dll"; run "r" { driver "Try.cs"; expect stdout="7"; }"#;
    let project = Project::one_cell("external\" platform=\"mono", "arch \"x86_64\"; aot-only #true", target);
    // What such a library is compiled against has every type in one assembly.
    let standard = "namespace System { public class Object {} public struct Void {} public struct Int32 {} public class ValueType {} public struct Half {} public class Attribute {} }";
    project.write("netstandard.cs", standard);
    project.write(
        "Dice.cs",
        "public class Dice { public static int Roll() { return 7; } }\npublic class Odd { public System.Half Half; }",
    );
    let project = project.with_dotnet();
    let csc = format!(
        "dotnet exec {}/dotnet/lib/dotnet/sdk/*/Roslyn/bincore/csc.dll -nologo -noconfig -nostdlib -langversion:7 -target:library",
        crate::project::KEPT
    );
    project.sh(&format!("mkdir ref && sn -q -e /usr/lib/mono/4.5/Facades/netstandard.dll key && {csc} -delaysign -keyfile:key -runtimemetadataversion:v4.0.30319 netstandard.cs -out:ref/netstandard.dll && {csc} -r:ref/netstandard.dll Dice.cs"));
    project.write("Try.cs", "class Try { static void Main() { System.Console.WriteLine(Dice.Roll()); } }");

    let cell = project.json("build", 0).cell("app/d");
    assert_has(&cell["findings"].to_string(), "Dice.dll uses `System.Half`, which Mono's class library lacks");
    let published: Vec<_> = project.tree("out/d/app").into_keys().filter(|name| name.ends_with(".dll")).collect();
    assert_eq!(published, ["Dice.dll", "mscorlib.dll", "netstandard.dll"]);
}

#[test]
fn all_that_is_missing_is_named_at_once() {
    let project = Project::one_cell("mono", "arch \"x86_64\"", r#"sources "App.cs"; references "vendor/Both.dll""#);
    compile(&project, "public class One {}", "One.dll", "");
    compile(&project, "public class Two {}", "Two.dll", "");
    compile(&project, "public class Both : One { public Two Two; }", "vendor/Both.dll", "-r:One.dll -r:Two.dll");
    project.write("App.cs", "class App { static void Main() { new Both(); } }");

    let error = project.json("build", 3).cell("app/d").error("tool-missing");
    assert_has(error.text("message"), "`One` (which vendor/Both.dll refers to) and `Two` (which");
    project.sh("mv One.dll Two.dll vendor");
    project.json("build", 0);
}

#[test]
fn an_open_delegate_to_a_virtual_method_is_warned_of_and_its_remedy_works() {
    let runs = ["open", "lambda", "plain"]
        .map(|way| format!("run \"{way}\" {{ driver \"Try.cs\"; args \"{way}\"; }}\n"))
        .concat();
    let project = Project::one_cell("mono", "arch \"x86_64\"; aot-only #true", &format!("sources \"Card.cs\"\n{runs}"));
    project.write(
        "Card.cs",
        r#"using System;
        public class Card {
            public virtual int Rank() => 0;
            public int Suit() => 0;
            public static Func<Card, int> Open() => (Func<Card, int>)Delegate.CreateDelegate(typeof(Func<Card, int>), null, typeof(Card).GetMethod("Rank"));
            public static Func<Card, int> Plain() => (Func<Card, int>)typeof(Card).GetMethod("Suit").CreateDelegate(typeof(Func<Card, int>));
            public static Func<int> Closed(Card card) => (Func<int>)Delegate.CreateDelegate(typeof(Func<int>), card, typeof(Card).GetMethod("Rank"));
            public static Func<Card, int> Lambda() => x => x.Rank();
            public static object Guarded() => System.Runtime.CompilerServices.RuntimeFeature.IsDynamicCodeSupported ? Open()(new Card()) : 0;
        }"#,
    );
    let main = r#"static int Main(string[] args) { Card.Guarded(); return (args[0] == "open" ? Card.Open() : args[0] == "plain" ? Card.Plain() : Card.Lambda())(new Card()); }"#;
    project.write("Try.cs", format!("class Try {{ {main} }}"));

    let cell = project.json("build", 1).cell("app/d");
    assert_eq!(cell.results(), "open failed, lambda passed, plain passed");
    assert_has(cell.error("jit-required").text("fix"), "write a lambda");
    assert_eq!(symbols(&cell), ["Card.Open"]);
}
