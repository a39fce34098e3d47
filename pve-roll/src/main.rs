fn main() -> std::process::ExitCode {
    pve_roll::main()
}
