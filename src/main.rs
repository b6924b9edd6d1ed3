fn main() -> std::process::ExitCode {
    handheld::main()
}
