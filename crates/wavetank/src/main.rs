//! The `wavetank` executable.

fn main() -> std::process::ExitCode {
    wavetank::main()
}
