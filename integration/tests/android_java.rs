//! Drivers in Java, which reach Android's libraries through JNI.

use crate::ndk::{RECENT, shipped};
use crate::project::{Project, assert_has};

const BUILD: &str = "build --install-missing";
const API: &str = r#"package sdk;
    public class Cases {
        static { System.loadLibrary("sdk"); }
        public static native int play(String name);
    }"#;
const DRIVER: &str = r#"package test;
    public class Main {
        public static void main(String[] words) throws Exception {
            byte[] own = new byte[100 << 20];
            if (words[0].equals("android")) Class.forName("android.os.Build");
            if (words[0].equals("throws")) throw new IllegalStateException("no level");
            if (words[0].equals("aside")) new Thread(() -> { throw new IllegalStateException("no sound"); }).start();
            System.out.println("gave " + sdk.Cases.play(words[0]) + " for " + words[0] + own.length);
        }
    }"#;

/// The package has the class that declares the native method.
fn through_jni(names: &str) -> Project {
    let run = |name| {
        format!("run \"{name}\" {{ driver \"Main.java\"; args \"{name}\"; expect stdout=\"gave 0 for {name}\"; }}\n")
    };
    let project = shipped(RECENT, r#""sdk.aar""#, &names.split(' ').map(run).collect::<String>());
    project.write("Cases.java", API).write("Main.java", DRIVER);
    project.sh("javac -d classes Cases.java && cd classes && zip -qr ../classes.jar .");
    project.jni("libsdk.so", &format!("'{}' -O1", crate::ndk::fixture("cases.c"))).aar();
    project
}

#[test]
fn the_cap_covers_the_librarys_memory_and_not_the_jvms() {
    let report = through_jni("small large").json(BUILD, 1);
    for cell in report.list("cells") {
        assert_eq!(cell.list("runs")[0]["status"], "passed");
        assert_eq!(report.blame(&cell.name()), ["large heap-exhausted"]);
    }
}

#[test]
fn fit_leaks_and_profile_see_past_the_jvm() {
    let project = through_jni("small lose spin");
    let cell = project.json("fit -d v8 --install-missing", 0).cell("sdk/v8");
    assert!((20 << 20..21 << 20).contains(&cell.number("/fit/heap.max/needed")), "{cell:?}");
    assert_has(project.json("leaks sdk -d v8", 1).cell("sdk/v8").error("leak").text("message"), "lose_blocks");
    assert_has(&project.json("profile sdk -d v8 --run spin", 0)["functions"].to_string(), r#""spin""#);
}

#[test]
fn a_fault_in_the_library_is_named_as_without_java() {
    let report = through_jni("deep tag crash").json(&format!("{BUILD} -d v8"), 1);
    let blame: Vec<_> = report.blame("sdk/v8").iter().map(|line| line.replace(" descend", "")).collect();
    assert_eq!(blame, ["deep stack-overflow", "tag abi-violation strip_tag", "crash unexpected-exit crash"]);
}

#[test]
fn an_exception_fails_the_run_unless_it_is_for_a_class_of_androids() {
    let report = through_jni("throws aside android").json(&format!("{BUILD} -d v8"), 1);
    assert_eq!(report.blame("sdk/v8"), ["throws unexpected-exit", "aside unexpected-exit"]);
    assert_has(report.cell("sdk/v8").list("runs")[2].text("reason"), "`android.os.Build`");
}
