use crate::project::{Project, assert_has};

#[test]
fn old_and_new_wordings_name_their_settings() {
    let project = Project::sharing_cache("");
    for (line, code, setting, proposed) in [
        (
            "Ran out of trampolines of type 0 in '/a/mscorlib.dll' (1024)",
            "trampolines-exhausted",
            "trampolines.method",
            Some(2048),
        ),
        (
            "Ran out of trampolines of type 3 in '/a/mscorlib.dll' (limit 512)",
            "trampolines-exhausted",
            "trampolines.gsharedvt",
            Some(1024),
        ),
        ("Attempting to JIT compile method 'A:B ()' while running with --aot-only.", "jit-required", "aot-only", None),
        (
            "Cannot enlarge memory, asked to go up to 33558528 bytes, but the limit is 33554432 bytes!",
            "heap-exhausted",
            "heap.max",
            Some(64 << 20),
        ),
        (
            "Cannot enlarge memory arrays. Either (1) compile with -s TOTAL_MEMORY=X with X higher than the current value 16777216",
            "heap-exhausted",
            "heap.max",
            Some(32 << 20),
        ),
        ("RuntimeError: Aborted(OOM). Build with -sASSERTIONS", "heap-exhausted", "heap.max", Some(512 << 20)),
        ("Aborted(Stack overflow! Stack cookie has been overwritten", "stack-overflow", "stack", Some(2 << 20)),
        ("System.OutOfMemoryException: Insufficient memory", "heap-exhausted", "heap.max", Some(512 << 20)),
        ("F libc: Fatal signal 4 (SIGILL), code 1 (ILL_ILLOPC)", "illegal-instruction", "cpu", None),
        ("CompileError: WebAssembly.Module doesn't parse at byte 5", "wasm-feature", "browser", None),
    ] {
        project.write("crash.log", format!("started\r\n12:00 app[7] {line}\r\n"));
        let finding = project.json("diagnose crash.log", 1).error(code);
        assert_eq!(
            (finding.text("setting"), &finding["line"], finding["proposed"].as_u64()),
            (setting, &2.into(), proposed)
        );
    }
}

#[test]
fn a_real_crash_points_into_the_manifest() {
    let project = Project::one_cell("emscripten", "heap max=\"24MiB\"", r#"sources "hoard.c"; flags "-O0""#);
    project.sh(r#""$HANDHELD" run app -- 30 > crash.log 2>&1"#);
    let finding = project.json("diagnose crash.log -d d", 1).error("heap-exhausted");
    assert_eq!((finding.text("file"), finding.number("/manifest/line")), ("crash.log", 2));
    assert_has(finding.text("message"), "times, up to line");
    assert_has(&project.run("diagnose crash.log -d d", 1).0, "mobile.kdl:2");
}

#[test]
fn logs_are_read_as_they_were_saved() {
    let project = Project::sharing_cache("");
    let failure = "Ran out of trampolines of type 2 in 'a' (128)";
    let wide: Vec<u8> = format!("\u{feff}fine\r\n{failure}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let across_pieces = format!("\n{}{failure}{}", "é".repeat((1 << 19) - 10), "x".repeat(3 << 20));
    for log in [wide, [b"\xff\xfd\n\x1b[31m", failure.as_bytes()].concat(), across_pieces.into()] {
        project.write("crash.log", log);
        assert_eq!(project.json("diagnose crash.log", 1).error("trampolines-exhausted")["line"], 2);
    }
    assert_eq!(project.sh(r#"echo all is well | "$HANDHELD" diagnose -"#), "no known failure in 1 line\n");
    assert_eq!(project.sh(r#"printf 'a\nb\0\n' | "$HANDHELD" diagnose -"#), "no known failure in 2 lines\n");
    // The header has the file's time, and the first byte of this one is a line feed.
    project.sh("touch -d @1798761482 crash.log && gzip crash.log");
    assert_has(&project.run("diagnose crash.log.gz", 2).0, "it is not text");
    assert_has(&project.run("diagnose absent.log", 2).0, "absent.log");
}

#[test]
fn what_a_store_says_is_a_warning() {
    let project = Project::sharing_cache("");
    project.write("upload.log", "uploading\rITMS-91053:\u{a0}Missing API declaration\rdone\r");
    assert_has(&project.run("diagnose upload.log", 0).0, "warning[store-rejected]");
}
