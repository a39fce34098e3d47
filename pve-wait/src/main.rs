fn main() -> std::process::ExitCode {
    pve_wait::main()
}
