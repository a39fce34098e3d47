fn main() -> std::process::ExitCode {
    pve_vm::main()
}
