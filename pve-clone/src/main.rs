fn main() -> std::process::ExitCode {
    pve_clone::main()
}
