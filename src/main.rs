fn main() -> std::process::ExitCode {
    kedger::run()
}
