fn main() -> std::process::ExitCode {
    p2pbench::cli::main()
}
