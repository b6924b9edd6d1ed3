//! A build after one edit against `dotnet build` of the same project. Prints the table in docs/aot.md.
//!
//!     cargo bench --bench dotnet

#[allow(dead_code, reason = "the other benchmarks use the rest")]
mod measure;

use std::fs;

use measure::{Tree, compare, row};

const SDK: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/dotnet/lib/dotnet/dotnet");
const LIBRARY: &str = "net/FlatBuffers";
const PROGRAM: &str = r#"var builder = new FlatBuffers.FlatBufferBuilder(16);
    builder.Finish(builder.CreateString("ace").Value);
    System.Console.WriteLine(builder.SizedByteArray().Length);"#;

/// For the SDK's own framework, which is the only one that `dotnet build` needs no feed for.
fn csproj(properties: &str, items: &str) -> String {
    format!(
        "<Project Sdk=\"Microsoft.NET.Sdk\"><PropertyGroup><TargetFramework>net10.0</TargetFramework>\
         <UseAppHost>false</UseAppHost><NuGetAudit>false</NuGetAudit>{properties}</PropertyGroup>\
         <ItemGroup>{items}</ItemGroup></Project>"
    )
}

fn fill(tree: &Tree) {
    tree.shell(concat!("'", env!("CARGO_MANIFEST_DIR"), "/integration/debian-source.sh' flatbuffers ."));
    tree.write(
        &format!("{LIBRARY}/FlatBuffers.csproj"),
        csproj("<GenerateAssemblyInfo>false</GenerateAssemblyInfo>", ""),
    );
    let reference = format!("<ProjectReference Include=\"../{LIBRARY}/FlatBuffers.csproj\" />");
    tree.write("Game/Game.csproj", csproj("<OutputType>Exe</OutputType>", &reference));
    tree.write("Game/Program.cs", PROGRAM);
    tree.write(
        "mobile.kdl",
        format!(
            r#"toolchain "dotnet" {{ dotnet "{SDK}"; }}
            device "d" {{ arch "x86_64"; aot-only #true; }}
            target "game" toolchain="dotnet" {{ project "Game/Game.csproj"; }}"#
        ),
    );
}

fn edit(tree: &Tree, name: &str) {
    let text = fs::read_to_string(tree.root.join(name)).unwrap();
    tree.write(name, format!("{text}\nclass Edit{} {{ }}\n", text.len()));
}

fn main() {
    let space = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let [ours, peers] = ["ours", "peers"].map(|name| Tree::for_handheld(&space.path().join(name)));
    let dotnet = |words: &str| peers.shell(&format!("DOTNET_CLI_TELEMETRY_OPTOUT=1 '{SDK}' {words}"));
    fill(&ours);
    fill(&peers);
    ours.time("build");
    dotnet("build Game -c Release");

    println!("| Case | handheld | Peer | Ratio |\n|---|---|---|---|");
    for (name, case) in
        [("Game/Program.cs", "An edit to the program"), (&format!("{LIBRARY}/Table.cs"), "An edit to its library")]
    {
        let build = || {
            edit(&ours, name);
            ours.time("build")
        };
        let peer = || {
            edit(&peers, name);
            dotnet("build Game -c Release")
        };
        let [build, peer] = compare(7, [&build, &peer]);
        row(case, build, "`dotnet build`", peer);
    }
    dotnet("build-server shutdown");
}
