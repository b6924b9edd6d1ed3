//! Compiles a WASI program ahead of time to native code, for devices that allow no JIT.

use serde_json::{Value, json};

use super::{error, items, texts};

pub const NODES: &[&str] = &[];

const RUNTIME: [&str; 6] = [
    "wasm-rt.h",
    "wasm-rt-impl.h",
    "wasm-rt-impl.c",
    "wasm-rt-impl-tableops.inc",
    "wasm-rt-mem-impl.c",
    "wasm-rt-mem-impl-helper.inc",
];

pub fn plan(request: &Value) -> Result<Value, Value> {
    if request["platform"] != "native" || request["kind"] != "program" {
        return Err(error("wasm2c makes native programs", "write `platform=\"native\"`, and no `kind`"));
    }

    let programs = items(&request["deps"]).filter(|dep| dep["kind"] == "program" && dep["platform"] == "wasi");
    let modules: Vec<_> =
        programs.flat_map(|dep| texts(&dep["files"])).filter(|name| name.ends_with(".wasm")).collect();
    let [module] = modules[..] else {
        return Err(error("wasm2c needs one WASI program to compile", "name that target in `deps`"));
    };

    let target = request["target"].as_str().unwrap_or_default();
    let program = format!("_out/{target}");
    let sources = [&["module.c", "module.h"][..], &RUNTIME].concat();
    let words = [&["sh", "_translate.sh", module][..], &RUNTIME].concat();
    let translate = json!({
        "label": format!("translate {target} to C"),
        "command": words,
        "inputs": [module],
        "files": { "_translate.sh": include_str!("translate.sh") },
        "tools": ["wasm2c"],
        "outputs": sources,
    });
    let compile = json!({
        "label": format!("compile {target} ahead of time"),
        "command": [
            "{cc}", "-O2", "{cflags}",
            "-Wl,--wrap=wasm_rt_grow_memory",
            "_host.c", "module.c", "wasm-rt-impl.c", "wasm-rt-mem-impl.c", "{ldflags}", "-lm", "-o", program,
        ],
        "inputs": sources,
        "files": { "_host.c": include_str!("host.c") },
        "compiles": true,
        "outputs": [program],
    });
    Ok(json!({ "actions": [translate, compile], "product": [program] }))
}
