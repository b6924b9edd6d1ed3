use crate::project::{Project, assert_has};

fn project() -> Project {
    let device = r#"arch "arm64"; page-size "64KiB"; heap initial="8MiB" max="48MiB"; stack "256KiB"; aot-only #true; trampolines imt=77"#;
    Project::one_cell("wasi", device, r#"sources "hello.c"; heap max="32MiB""#)
}

#[test]
fn the_real_tools_take_them_and_make_what_the_device_accepts() {
    let project = project();
    project.sh(r#"emcc hello.c $("$HANDHELD" flags -d d --format emcc) -o a.js"#);
    project.sh(r#"aarch64-linux-gnu-gcc hello.c $("$HANDHELD" flags -d d --format cc) -o a"#);
    project.sh(r#"clang --target=wasm32-wasi hello.c $("$HANDHELD" flags app -d d) -o b.wasm"#);
    project.json("inspect a.wasm a b.wasm -d d", 0);
    assert_has(&project.sh("wasm-objdump -x a.wasm b.wasm"), "initial=128 max=768");
    assert_has(&project.sh("wasm-objdump -x b.wasm"), "initial=128 max=512");
    project.write("A.cs", "class A { static void Main() {} }");
    assert_has(
        &project
            .sh(r#"flags=$("$HANDHELD" flags -d d --format mono) && mcs A.cs -out:../A.exe && mono $flags ../A.exe"#),
        "Compiled: 2/2",
    );
}

#[test]
fn what_a_format_cannot_carry_goes_to_stderr() {
    let project = project();
    let (flags, aside) = project.run("flags -d d --format mono", 0);
    assert_eq!(
        flags,
        "--aot=full,ntrampolines=4096,nrgctx-trampolines=4096,nimt-trampolines=77,ngsharedvt-trampolines=512 --gc-params=max-heap-size=50331648\n"
    );
    assert_eq!(aside, "these settings do not apply to mono: `page-size`, `heap.initial` and `stack`\n");
    assert_has(&project.run("flags -d d --format mono --set aot-only=false", 0).1, "`trampolines.imt`");
    project.run("flags -d d --format cmake", 2);
}

#[test]
fn msbuild_and_unity_get_their_own_names() {
    let project = project();
    let (msbuild, _) = project.run("flags -d d --format msbuild", 0);
    for line in [
        "<EmccMaximumHeapSize>50331648<",
        "<EmccStackSize>262144<",
        "$(AppBundleExtraOptions) --aot=ntrampolines=4096,",
    ] {
        assert_has(&msbuild, line);
    }
    let (unity, _) = project.run("flags -d d --format unity --set heap.step=4MiB", 0);
    for line in ["WebGL.maximumMemorySize = 48;", "WebGLMemoryGrowthMode.Linear;", "linearMemoryGrowthStep = 4;"] {
        assert_has(&unity, line);
    }
    assert!(!unity.contains("trampolines"), "{unity}");
    assert_has(&project.run("flags -d d --format unity --set runtime=il2cpp", 0).0, "ScriptingImplementation.IL2CPP");
}

#[test]
fn msbuild_reads_its_format_for_each_system_and_version() {
    let project = project().with_dotnet();
    project.write("a.proj", r#"<Project><Import Project="Directory.Build.targets" /></Project>"#);
    let property = |settings: &str, framework: &str, name: &str| {
        project.write("Directory.Build.targets", project.run(&format!("flags -d d --format msbuild {settings}"), 0).0);
        let version = framework.trim_start_matches("net").split('-').next().unwrap();
        let properties = format!("-p:TargetFramework={framework} -p:TargetFrameworkVersion=v{version}");
        project
            .sh(&format!("dotnet msbuild a.proj -nodeReuse:false {properties} -getProperty:{name}"))
            .trim()
            .to_owned()
    };
    let safari = "--set 'browser=safari 16.4'";
    assert_eq!(property(safari, "net10.0-browser", "WasmEnableExceptionHandling"), "true");
    assert_eq!(property(safari, "net11.0-browser", "WasmEnableExceptionHandling"), "false");
    assert_has(&property("", "net10.0-ios", "AppBundleExtraOptions"), "nimt-trampolines=77");
    assert_eq!(property("", "net11.0-android", "UseMonoRuntime"), "true");
    assert_eq!(property("", "net10.0-ios", "EmccStackSize"), "");
    assert_eq!(property("--set runtime=nativeaot", "net10.0-ios", "PublishAot"), "true");
}
