fn main() -> std::process::ExitCode {
    pve_seed::main()
}
