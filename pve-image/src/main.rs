fn main() -> std::process::ExitCode {
    pve_image::main()
}
