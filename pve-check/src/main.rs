fn main() -> std::process::ExitCode {
    pve_check::main()
}
