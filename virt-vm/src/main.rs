fn main() -> std::process::ExitCode {
    virt_vm::main()
}
