//! Configures and builds a CMake project with the device's compilers.

use serde_json::{Value, json};

use super::{items, objection, texts};

pub const NODES: &[&str] = &["project", "output", "options", "targets"];

pub fn plan(request: &Value) -> Result<Value, Value> {
    let nodes = |name: &'static str| items(&request["nodes"]).filter(move |node| node["name"] == name);
    let args = |name| nodes(name).flat_map(|node| texts(&node["args"]));
    let misfit = |node: &Value| match node["name"] == "options" {
        true => texts(&node["args"]).next().is_some(),
        false => node["properties"] != json!({}),
    };
    if let Some(index) = items(&request["nodes"]).position(misfit) {
        let fix = r#"write it like `options BUILD_TESTS="OFF"`, or `output "app"`"#;
        return Err(
            json!({ "message": "only `options` takes properties, and it takes nothing else", "fix": fix, "node": index }),
        );
    }
    let mut outputs: Vec<String> = args("output").map(String::from).collect();
    if outputs.is_empty() {
        return Err(objection("a CMake target needs an `output`", "name the file that the project builds"));
    }
    let (project, settings) = (args("project").last().unwrap_or("."), &request["settings"]);

    let mut options = vec!["-DCMAKE_BUILD_TYPE=Release".to_owned()];
    let (configure, tools): (_, &[_]) = match request["platform"].as_str() {
        Some("emscripten") => {
            if let ([only], true) = (&outputs[..], request["kind"] == "program") {
                let stem = only.trim_end_matches(".js").to_owned();
                let module = (!settings["wasm-features"].is_null()).then(|| format!("{stem}.wasm"));
                outputs = [format!("{stem}.js")].into_iter().chain(module).collect();
            }
            ("emcmake cmake", &["cmake", "make", "emcmake"])
        }
        Some("native") => {
            let processor = match settings["arch"].as_str() {
                Some("armv7") => "armv7l",
                Some("arm64") => "aarch64",
                _ => "x86_64",
            };
            options.extend(["-DCMAKE_SYSTEM_NAME=Linux".into(), format!("-DCMAKE_SYSTEM_PROCESSOR={processor}")]);
            // As on Android, a shared library is one file with one name.
            options.push("-DCMAKE_PLATFORM_NO_VERSIONED_SONAME=ON".into());
            ("cmake", &["cmake", "make"])
        }
        Some("wasi") => {
            options.extend(["-DCMAKE_SYSTEM_NAME=Generic", "-DCMAKE_SYSTEM_PROCESSOR=wasm32"].map(String::from));
            if request["kind"] == "program" && !outputs[0].ends_with(".wasm") {
                outputs[0] += ".wasm";
            }
            ("cmake", &["cmake", "make"])
        }
        _ => return Err(objection("CMake builds for `native`, `emscripten` and `wasi`", "choose one as `platform`")),
    };
    let written = nodes("options").flat_map(|node| node["properties"].as_object()).flatten();
    options.extend(
        written.map(|(name, value)| format!("-D{name}={}", value.as_str().unwrap_or_default().trim_start_matches('#'))),
    );

    let lists = [args("targets").collect::<Vec<_>>().join("\n"), outputs.join("\n")];
    let command =
        ["sh", "_build.sh", configure, project, &lists[0], &lists[1]].map(String::from).into_iter().chain(options);
    let outputs: Vec<_> = outputs.iter().map(|name| format!("_out/{name}")).collect();
    let build = json!({
        "label": format!("build {} with CMake", request["target"].as_str().unwrap_or_default()),
        "command": command.collect::<Vec<_>>(),
        "inputs": [format!("{project}/CMakeLists.txt"), format!("{project}/**")],
        "files": { "_build.sh": include_str!("build.sh") },
        "tools": tools,
        "compiles": true,
        "outputs": outputs,
    });
    Ok(json!({ "actions": [build], "product": outputs }))
}
