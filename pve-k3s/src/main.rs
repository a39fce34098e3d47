fn main() -> std::process::ExitCode {
    pve_k3s::main()
}
