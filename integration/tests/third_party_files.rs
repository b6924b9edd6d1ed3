//! Libraries for Android and iOS as their makers publish them.

use serde_json::json;

use crate::project::Project;
use crate::shipped::empty;

/// Unpacks each from npm into a folder with its own name, and the first into `package` too.
fn with_packages(packages: &[&str]) -> Project {
    let project = empty();
    for package in packages.iter().rev() {
        let folder = package.rsplit_once('@').unwrap().0.rsplit('/').next().unwrap();
        project.sh(&format!(
            "rm -f package && tar -xzf \"$(npm pack --ignore-scripts --silent {package})\" && \
             mv package {folder} && ln -s {folder} package"
        ));
    }
    project
}

#[test]
#[ignore = "slow; integration/test.sh --all runs it"]
fn stripped_rust_has_no_finding_for_its_toolchains_own_code() {
    let project = with_packages(&["@rollup/rollup-android-arm64@4.40.0"]);
    assert_eq!(project.codes("package/rollup.android-arm64.node -d nexus-5x -d galaxy-s24"), "");
    assert_eq!(project.json("oldest package", 0)["needs"].get("cpu"), None);
}

#[test]
#[ignore = "slow; integration/test.sh --all runs it"]
fn hermes_suits_both_abis_but_not_large_pages() {
    let project = with_packages(&["hermes-engine@0.11.0"]);
    project.sh("cp package/android/hermes-release.aar a.aar");
    let report = project.json("inspect a.aar -d nexus-5 -d nexus-5x -d pixel-8", 1);
    assert_eq!(report.findings("error", "page-alignment")[0]["devices"], json!(["pixel-8"]));
    assert!(
        report
            .list("findings")
            .iter()
            .all(|finding| finding["severity"] == "note" || finding["code"] == "page-alignment")
    );
    assert!(report.list("code").iter().all(|code| code.number("/undecoded") * 100 < code.number("/decoded")));
}

#[test]
#[ignore = "slow; integration/test.sh --all runs it"]
fn an_xcframework_from_xcode_disagrees_with_its_own_info() {
    let project = with_packages(&["@op-engineering/op-sqlite@11.2.13"]);
    assert_eq!(project.json("oldest package/ios/sqlitevec.xcframework", 0)["needs"], json!({ "ios": "13.0" }));
    assert_eq!(project.codes("package/ios/sqlitevec.xcframework -d iphone-8"), "warning store-rejected");
}

const JSC: &str = "jsc-android/dist/org/webkit/android-jsc-intl/r294992/android-jsc-intl-r294992.aar";

#[test]
#[ignore = "slow; integration/test.sh --all runs it"]
fn javascriptcore_evaluates_a_script_and_all_of_react_native_loads() {
    let project = with_packages(&["jsc-android@294992.0.0", "react-native@0.70.15"]);
    project.write(
        "evaluate.c",
        r#"#include <stdio.h>
        void *JSGlobalContextCreate(void *), *JSStringCreateWithUTF8CString(const char *);
        void *JSEvaluateScript(void *, void *, void *, void *, int, void **);
        double JSValueToNumber(void *, void *, void **);
        int main(int count, char **words) {
            void *context = JSGlobalContextCreate(NULL), *script = JSStringCreateWithUTF8CString(words[1]);
            printf("gave %g\n", JSValueToNumber(context, JSEvaluateScript(context, script, NULL, NULL, 0, NULL), NULL));
        }"#,
    );
    let packages = format!(r#""{JSC}" "react-native/android/**/*-release.aar""#);
    project.manifest(&format!(
        r#"device "v7" extends="nexus-5" {{ os "android" "11"; }}
        device "v8" extends="nexus-5x" {{ os "android" "11"; }}
        target "each" toolchain="external" platform="android" {{ output {packages}; }}
        target "script" toolchain="external" platform="android" {{
            output {packages}
            run "sum" {{ driver "evaluate.c"; args "[1, 2, 3].map((n) => n * 7).reduce((a, b) => a + b)"; expect stdout="gave 42"; }}
        }}"#
    ));
    project.json("build --require-passed --require-held heap,stack,cpu", 0);
}
