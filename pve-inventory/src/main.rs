fn main() -> std::process::ExitCode {
    pve_inventory::main()
}
