fn main() -> std::process::ExitCode {
    pve_disk::main()
}
