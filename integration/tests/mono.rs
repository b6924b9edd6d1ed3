use crate::project::{Project, assert_has};

fn limits(what: &str) -> Project {
    Project::sharing_cache(&format!(
        r#"
        device "d" {{
            arch "x86_64"
            aot-only #true
        }}
        target "app" toolchain="mono" {{ sources "Limits.cs"; run "r" {{ args "{what}"; expect stdout="result"; }}; }}
        "#
    ))
}

#[test]
fn each_pool_that_runs_out_is_named() {
    let project = limits("generics");
    project.json("build", 0);
    for pool in ["method", "rgctx", "imt", "gsharedvt"] {
        let error =
            project.json(&format!("build --set trampolines.{pool}=0"), 1).cell("app/d").error("trampolines-exhausted");
        assert_eq!(error.text("setting"), format!("trampolines.{pool}"));
        assert!(!error.text("message").contains("Native stacktrace"));
    }
}

#[test]
fn generated_code_needs_the_jit() {
    let project = limits("generated");
    let error = project.json("build", 1).cell("app/d").error("jit-required");
    assert_eq!((error.text("setting"), &error["line"]), ("aot-only", &project.line_of("aot-only").into()));
    assert_has(error.text("symbol"), "Answer");
    assert_eq!(project.json("build --set aot-only=false", 0).statuses(), "app/d passed");
}

#[test]
fn an_unhandled_exception_is_not_an_exit_code() {
    let project = limits("generics");
    project
        .manifest(&project.read("mobile.kdl").replace("args \"generics\"; expect stdout=\"result\"", "expect exit=1"));
    assert_has(
        project.json("build", 1).cell("app/d").error("unexpected-exit").text("message"),
        "IndexOutOfRangeException",
    );
}

#[test]
fn the_cap_reaches_the_collector() {
    let project = limits("hoard");
    assert_eq!(
        project.json("build --set heap.max=32MiB", 1).cell("app/d").error("heap-exhausted")["setting"],
        "heap.max"
    );
    project.json("build --set heap.max=96MiB", 0);
}

#[test]
fn the_output_folder_holds_all_that_libraries_and_references_need() {
    let project = Project::sharing_cache(
        r#"
        device "d" { arch "x86_64"; aot-only #true; }
        target "sums" toolchain="mono" kind="library" { sources "Sums.cs"; }
        target "app" toolchain="mono" { sources "App.cs"; deps "sums"; defines "LOUD"; run "r" { expect stdout="é10"; }; }
        "#,
    );
    project.write(
        "Sums.cs",
        "using System.Linq;\npublic static class Sums { public static int To(int n) => Enumerable.Range(1, n).Sum(); }",
    );
    project.write(
        "App.cs",
        "class App { static void Main() {\n#if LOUD\nSystem.Console.WriteLine(\"é\" + Sums.To(4));\n#endif\n} }",
    );
    assert_has(
        project.json("build", 1).cell("app/d").error("action-failed").text("fix"),
        r#"references "System.Core""#,
    );
    project.manifest(&project.read("mobile.kdl").replace("\"Sums.cs\"", "\"Sums.cs\"; references \"System.Core\""));
    assert_eq!(project.json("build", 0).statuses(), "sums/d built, app/d passed");
    assert_eq!(project.sh("cd out/d/app && LANG=C.UTF-8 MONO_PATH=. mono --full-aot app.exe"), "é10\n");
    assert!(project.has("out/d/app/System.dll.so"), "System.Core refers to it");
}

#[test]
fn a_reference_that_is_absent_or_no_assembly_is_named() {
    let project = limits("generics");
    let manifest = project.read("mobile.kdl");
    project.manifest(&manifest.replace("run ", "references \"System.Cor\"; run "));
    assert_has(project.json("build", 3).cell("app/d").error("tool-missing").text("fix"), "did you mean `System.Core`");
    project.manifest(&manifest.replace("run ", "references \"bad.dll\"; run "));
    let whole = std::fs::read("/usr/lib/mono-cecil/Mono.Cecil.dll").unwrap();
    for bytes in [b"not an assembly", &whole[..whole.len() / 2]] {
        project.write("bad.dll", bytes);
        assert_has(project.json("build", 2).cell("app/d").error("bad-input").text("message"), "bad.dll");
    }
}
