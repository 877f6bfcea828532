use std::process::ExitCode;

fn main() -> ExitCode {
    ExitCode::from(hloprof_cli::main(std::env::args_os(), None))
}
