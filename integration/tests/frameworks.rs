//! Programs that hold several tests, and the options that choose and repeat runs.

use crate::project::{Project, assert_has};

fn results(toolchain: &str, arch: &str, target: &str, source: &str) -> String {
    let project = Project::one_cell(toolchain, &format!("arch \"{arch}\""), &format!("sources \"a.cc\"; {target}"));
    // Only this machine's compiler looks among its headers.
    project.sh("mkdir include && ln -s /usr/include/doctest /usr/include/catch2 include");
    project.write("a.cc", source).json("build", 1).cell("app/d").results()
}

#[test]
fn googletest_has_to_say_that_the_test_passed() {
    let source = "#include <gtest/gtest.h>
        TEST(A, Good) {} TEST(A, Dies) { abort(); } TEST(A, Leaves) { exit(0); } TEST(A, Bad) { EXPECT_EQ(1, 2); }
        TEST(A, Skips) { GTEST_SKIP(); } TEST(A, DISABLED_Old) { abort(); }
        struct P : testing::TestWithParam<int> {}; TEST_P(P, Even) { EXPECT_EQ(GetParam() % 2, 0); }
        INSTANTIATE_TEST_SUITE_P(N, P, testing::Values(1, 2));";
    assert_eq!(
        results("native", "x86_64", r#"link-flags "-lgtest_main" "-lgtest" "-pthread"; tests "gtest""#, source),
        "A.Good passed, A.Dies failed, A.Leaves failed, A.Bad failed, A.Skips not-run, A.DISABLED_Old not-run, \
         N/P.Even/0 failed, N/P.Even/1 passed"
    );
}

#[test]
fn catch2_finds_a_test_whatever_its_name() {
    let source = r#"#define CATCH_CONFIG_MAIN
        #if __has_include(<catch2/catch.hpp>)
        #include <catch2/catch.hpp>
        #else
        #include <catch2/catch_test_macros.hpp>
        #endif
        TEST_CASE("a, [b] \"c\"") { CHECK(true); } TEST_CASE("-dies") { abort(); } TEST_CASE("bad") { CHECK(false); }"#;
    // From version 3 on, it is a library.
    let is_header = std::path::Path::new("/usr/include/catch2/catch.hpp").exists();
    let libraries = if is_header { "" } else { r#"link-flags "-lCatch2Main" "-lCatch2";"# };
    assert_eq!(
        results("native", "x86_64", &format!(r#"{libraries} flags "-O0"; tests "catch2""#), source),
        r#"a, [b] "c" passed, -dies failed, bad failed"#
    );
}

#[test]
fn doctest_runs_natively_and_as_wasm() {
    let source = r#"#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
        #include <doctest/doctest.h>
        TEST_CASE("a*") { CHECK(true); } TEST_CASE("ab") { abort(); } TEST_CASE("wide") { CHECK(sizeof(long) == 8); }"#;
    let target = r#"includes "include"; flags "-O0"; tests "doctest""#;
    assert_eq!(results("native", "arm64", target, source), "a* passed, ab failed, wide passed");
    assert_eq!(results("emscripten", "arm64", target, source), "a* passed, ab failed, wide failed");
}

#[test]
fn a_program_of_no_framework_is_no_suite() {
    for framework in ["gtest", "catch2", "doctest"] {
        let project =
            Project::one_cell("native", r#"arch "x86_64""#, &format!(r#"sources "a.c"; tests "{framework}""#));
        project.write("a.c", "int main(void) { return 0; }").json("build", 1).cell("app/d").error("action-failed");
    }
    let project = Project::one_cell("native", r#"arch "x86_64""#, r#"sources "hello.c"; tests "ctest""#);
    assert_has(&project.run("check", 2).0, "only CMake builds");
}

#[test]
fn cargo_gives_the_tests_of_a_library_and_those_beside_it() {
    let project = Project::sharing_cache(
        r#"device "old" { arch "armv7"; }
        device "new" { arch "arm64"; }
        target "native" toolchain="cargo" platform="native" { package "sum"; tests "cargo"; }
        target "wasi" toolchain="cargo" platform="wasi" { package "sum"; tests "cargo"; devices "new"; }"#,
    )
    .with_rust();
    project.write("Cargo.toml", "[package]\nname = \"sum\"\nedition = \"2021\"").write("tests/level.txt", "1");
    project.write(
        "src/lib.rs",
        "#[test] fn dies() { std::process::abort() } #[test] #[ignore] fn old() {} #[test] fn wide() { assert_eq!(usize::BITS, 64) }",
    );
    project
        .write("tests/api.rs", r#"#[test] fn reads() { assert_eq!(std::fs::read("tests/level.txt").unwrap(), b"1") }"#);
    let report = project.json("build", 1);
    for (cell, wide) in [("native/old", "failed"), ("native/new", "passed"), ("wasi/new", "failed")] {
        let cell = report.cell(cell);
        assert_eq!(cell.results(), format!("dies failed, old not-run, wide {wide}, api::reads passed"), "{:#}", cell.0);
    }

    project.json("build native -d new --run 'api::*'", 0);
    project.write("tests/level.txt", "2").json("build native -d new --run 'api::*'", 1);
    project.sh("sed -i s/b.1/b\\\"2/ tests/api.rs");
    project.json("build native -d new --run 'api::*'", 0);
}

#[test]
fn repeating_finds_a_run_that_only_sometimes_passes() {
    let body = r#"sources "a.c"; run "steady"; run "lucky" { args "1"; }; run "broken" { args "1" "2"; }"#;
    let project = Project::one_cell("native", r#"arch "x86_64""#, body);
    project.write(
        "a.c",
        "#include <sys/random.h>\nint main(int n, char **w) { char c; getrandom(&c, 1, 0); return n == 2 ? c & 1 : n - 1; }",
    );
    let cell = project.json("build --repeat 40", 1).cell("app/d");
    assert_eq!(cell.results(), "steady passed, lucky failed, broken failed");
    let flaky = cell.findings("error", "flaky");
    assert!(flaky.len() == 1 && flaky[0]["run"] == "lucky", "{:#}", cell.0);

    let report = project.json("build --run 'st*' --repeat 3", 0);
    assert_eq!((report.ran(), report.statuses()), (3, "app/d passed".into()));
}

#[test]
fn files_can_be_put_in_another_folder() {
    let body = r#"sources "a.c"; run "r" { files "tests/inputs/**" at="in"; }"#;
    let project = Project::everywhere("", body);
    project.write("a.c", "#include <stdio.h>\nint main(void) { return !fopen(\"in/deep/a.txt\", \"r\"); }");
    project.write("tests/inputs/deep/a.txt", "").json("build --require-passed -d v8", 0);
    project.manifest(&project.read("mobile.kdl").replace("\"in\"", "\"../in\""));
    assert_has(&project.run("check", 2).0, "cannot find files at `../in`");
}

#[test]
fn only_the_files_with_flags_of_their_own_may_go_beyond_the_cpu() {
    let body = r#"sources "a.c"; sources "neon.c" { flags "-mfpu=neon"; defines "LANE=3"; }"#;
    let project = Project::one_cell("native", r#"arch "armv7"; cpu "cortex-a9" neon=#false d32=#false"#, body);
    project.write("neon.c", "#include <arm_neon.h>\nint fast(int n) { return vgetq_lane_s32(vdupq_n_s32(n), LANE); }");
    let main = "#include <sys/auxv.h>\n#if defined LANE || defined __ARM_NEON\n#error\n#endif\n\
        int fast(int); int main(void) { return GUARD && fast(3) != 3; }";
    project.write("a.c", main.replace("GUARD", "getauxval(AT_HWCAP) & 4096")).json("build --require-passed", 0);
    project.write("a.c", main.replace("GUARD", "1")).json("build", 1).cell("app/d").error("illegal-instruction");
}
