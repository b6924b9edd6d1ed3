//! Real compiles with this machine's gcc: one large target, and what it costs to observe a compiler.

use std::cell::Cell;
use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use crate::measure::{Tree, compare, row};

const FILES: usize = 3000;
const MANIFEST: &str = r#"device "d" { arch "x86_64"; }
    target "app" toolchain="native" { sources "src/*.c"; flags "-O2"; }"#;

fn source(number: usize, value: usize) -> String {
    format!("#include \"all.h\"\nsize_t f{number}(const char *text) {{ return strlen(text) + {value}; }}\n")
}

pub fn large_target(root: &Path) {
    let (ours, ninja) = (Tree::for_handheld(&root.join("a")), Tree::for_ninja(&root.join("b")));
    let mut rules = String::from(
        "rule cc\n  command = gcc -O2 -MD -MF $out.d -c $in -o $out\n  depfile = $out.d\n  deps = gcc\n\
         rule link\n  command = gcc $in -O2 -o $out\n",
    );
    for number in 0..FILES {
        writeln!(rules, "build out/{number}.o: cc src/{number}.c").unwrap();
    }
    let objects: Vec<_> = (0..FILES).map(|number| format!("out/{number}.o")).collect();
    writeln!(rules, "build out/app: link {}", objects.join(" ")).unwrap();
    ninja.write("build.ninja", rules);
    ours.write("mobile.kdl", MANIFEST);

    for (tree, args) in [(&ours, "build --no-validate"), (&ninja, "")] {
        tree.write("src/all.h", "#include <string.h>\n");
        tree.write("src/0.c", "int main(void) { return 0; }\n");
        (1..FILES).for_each(|number| tree.write(&format!("src/{number}.c"), source(number, 0)));
        tree.time(args);
    }
    rustix::fs::sync();

    let edits = Cell::new(1);
    let after_edit = |tree: &Tree, args| {
        tree.write(&format!("src/{}.c", FILES / 2), source(FILES / 2, edits.replace(edits.get() + 1)));
        std::thread::sleep(Duration::from_millis(20));
        tree.time(args)
    };
    let [ours, ninja] = compare(21, [&|| after_edit(&ours, "build --no-validate"), &|| after_edit(&ninja, "")]);
    row("One edit in a target of 3,000 files, with its link", ours, "Ninja", ninja);
}

pub fn observing(root: &Path) {
    let tree = Tree::for_handheld(root);
    tree.write("mobile.kdl", MANIFEST.replace("flags", r#"link-flags "-lm"; flags"#));
    for (name, bytes) in crate::lua_files() {
        tree.write(&format!("src/{name}"), bytes);
    }
    let clean = |observe: u8| {
        tree.reset();
        tree.shell(&format!("HANDHELD_OBSERVE={observe} $HANDHELD build --no-validate -j2"))
    };
    let [observed, unobserved] = compare(9, [&|| clean(1), &|| clean(0)]);
    row("Lua with gcc, clean", observed, "handheld, observing nothing", unobserved);
}
