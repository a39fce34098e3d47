use anyhow::{Context, Result};
use clap::Parser;
use pve_sim::{Cluster, Effect, Fault, IMAGE_DATA_BYTES, LATENCY, Options, Sim, Version};
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;
use tokio::signal::unix::{Signal, SignalKind, signal};

/// A stand-in for a Proxmox VE cluster, over HTTPS on loopback.
///
/// Runs COMMAND with PROXMOX_VE_ENDPOINT, _API_TOKEN, _FINGERPRINT and PVE_SIM_CA_FILE set, and exits with its status.
/// With no command, prints them as export lines and serves until stdin closes or a signal comes.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[arg(long, default_value = "9")]
    pve_version: Version,
    /// A JSON description of the cluster
    #[arg(long, value_name = "FILE")]
    cluster: Option<PathBuf>,
    /// Write each request there, as JSON Lines
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Multiplies Proxmox's latencies; 1 is real time
    #[arg(long, value_name = "F", default_value_t = 0.05)]
    time_scale: f64,
    /// The network's round-trip time; not scaled
    #[arg(long, value_name = "MS", default_value_t = 0.0)]
    rtt_ms: f64,
    /// API workers of pveproxy, and of pvedaemon, on each node
    #[arg(long, value_name = "N", default_value_t = 3)]
    workers: usize,
    /// At exit, write snapshot.json, events.json and each small ISO (as NODE/STORAGE/iso/NAME) there
    #[arg(long, value_name = "DIR")]
    dump: Option<PathBuf>,
    /// What is written to this folder shows among the snippets of `local` on pve1
    #[arg(long, value_name = "DIR")]
    snippets: Option<PathBuf>,
    /// Print the table of latencies as JSON, and exit
    #[arg(long, exclusive = true)]
    print_latency: bool,
    #[arg(last = true)]
    command: Vec<OsString>,
}

fn main() -> ExitCode {
    run(Arguments::parse()).map(ExitCode::from).unwrap_or_else(|error| {
        eprintln!("pve-sim: {error:#}");
        ExitCode::from(2)
    })
}

fn run(arguments: Arguments) -> Result<u8> {
    if arguments.print_latency {
        println!("{:#}", serde_json::json!({"latency": LATENCY, "image_data_bytes": IMAGE_DATA_BYTES}));
        return Ok(0);
    }
    let read = |path: &Path| -> Result<Cluster> { Ok(serde_json::from_slice(&std::fs::read(path)?)?) };
    let cluster = match &arguments.cluster {
        Some(path) => read(path).with_context(|| format!("cannot read the cluster in {}", path.display()))?,
        None => Cluster::default(),
    };
    let sim = Sim::try_start(Options {
        version: arguments.pve_version,
        cluster,
        time_scale: arguments.time_scale,
        rtt: Duration::try_from_secs_f64(arguments.rtt_ms / 1000.0).context("--rtt-ms")?,
        workers: arguments.workers,
        log: arguments.log,
        ..Options::default()
    })?;
    if let Some(folder) = arguments.snippets {
        show_snippets(&sim, folder);
    }
    let mut env = sim.env();
    env.push(("PVE_SIM_CA_FILE", sim.ca_file().display().to_string()));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let status = runtime.block_on(async {
        let signals = Signals::catch()?;
        match arguments.command.split_first() {
            Some((program, rest)) => run_command(program, rest, env, signals).await,
            None => serve(env, signals).await,
        }
    })?;
    if let Some(folder) = &arguments.dump {
        dump(&sim, folder).with_context(|| format!("cannot dump to {}", folder.display()))?;
    }
    Ok(status)
}

fn show_snippets(sim: &Sim, folder: PathBuf) {
    let look = Effect::before(move |sim, _| {
        for file in std::fs::read_dir(&folder).into_iter().flatten().flatten() {
            if let Ok(bytes) = std::fs::read(file.path()) {
                sim.add_file("pve1", &format!("local:snippets/{}", file.file_name().display()), &bytes);
            }
        }
    });
    sim.inject(Fault::on("GET", "/nodes/pve1/storage/local/content", look).always());
}

struct Signals {
    interrupt: Signal,
    terminate: Signal,
}

impl Signals {
    fn catch() -> Result<Self> {
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminate: signal(SignalKind::terminate())? })
    }
}

async fn run_command(
    program: &OsString,
    rest: &[OsString],
    env: Vec<(&str, String)>,
    mut signals: Signals,
) -> Result<u8> {
    let mut command = tokio::process::Command::new(program);
    // A real cluster's settings must never mix with the simulator's.
    for (name, _) in std::env::vars_os() {
        if ["PROXMOX_VE_", "TF_VAR_proxmox_endpoint", "TF_VAR_proxmox_api_token", "TF_VAR_proxmox_insecure"]
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            command.env_remove(name);
        }
    }
    let mut child =
        command.args(rest).envs(env).spawn().with_context(|| format!("cannot run {}", program.display()))?;
    // Ctrl-C reaches the command too, which may need the cluster while it winds up.
    let status = tokio::select! {
        status = child.wait() => status?,
        _ = signals.terminate.recv() => {
            child.kill().await?;
            return Ok(143);
        }
    };
    Ok(status.code().or(status.signal().map(|number| 128 + number)).unwrap_or(1) as u8)
}

async fn serve(env: Vec<(&str, String)>, mut signals: Signals) -> Result<u8> {
    for (name, value) in env {
        println!("export {name}='{}'", value.replace('\'', r"'\''"));
    }
    let (closed, stdin_closed) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || closed.send(std::io::copy(&mut std::io::stdin(), &mut std::io::sink())));
    tokio::select! {
        _ = stdin_closed => {}
        _ = signals.interrupt.recv() => {}
        _ = signals.terminate.recv() => {}
    }
    Ok(0)
}

fn dump(sim: &Sim, folder: &Path) -> Result<()> {
    sim.settle();
    let snapshot = sim.snapshot();
    std::fs::create_dir_all(folder)?;
    std::fs::write(folder.join("snapshot.json"), serde_json::to_vec_pretty(&snapshot)?)?;
    std::fs::write(folder.join("events.json"), serde_json::to_vec_pretty(&sim.events())?)?;
    for file in &snapshot.files {
        if let (Some(bytes), Some((_, name))) = (&file.bytes, file.volid.split_once(":iso/")) {
            let isos = folder.join(file.node.as_deref().unwrap_or("shared")).join(&file.storage).join("iso");
            std::fs::create_dir_all(&isos)?;
            std::fs::write(isos.join(name), &**bytes)?;
        }
    }
    Ok(())
}
