//! Records, VMs and clusters that several tests start from.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use pve_sim::{Cluster, Content, Effect, Fault, Grant, Storage, StorageKind};
use pvepipe_e2e::{KEY, Lab, Run};
use serde_json::{Value, json};

pub const QFENCE: &str = r#"-var-file "$EXAMPLES/qfence/qfence.tfvars""#;
pub const SITE: &str = r#"-var-file "$EXAMPLES/qfence/site.tfvars""#;
pub const WITNESS: &str = r#"-var-file "$EXAMPLES/qfence/witness.tfvars""#;

/// `base`, with the fields of `more` in place of its own.
pub fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// A clone of the default template.
pub fn web(more: Value) -> Value {
    with(json!({"name": "web1", "node": "pve1", "template": 9000}), more)
}

/// A VM from an image that the simulator makes up, and that this machine is never asked to fetch.
pub fn imported(more: Value) -> Value {
    let image = json!({"url": "https://images.example.lan/base.qcow2", "transfer": "node"});
    with(
        json!({"name": "db1", "node": "pve1", "image": image, "disks": [{"from_image": true, "storage": "local-lvm"}]}),
        more,
    )
}

/// Cloud-init that needs an ISO.
pub fn user_data(package: &str) -> Value {
    json!({"cloud_init": {"user_data": format!("#cloud-config\npackages: [{package}]\n")}})
}

pub fn add_nfs(cluster: &mut Cluster) {
    cluster.storages.push(Storage::new("nfs", StorageKind::Nfs, &["images", "iso", "import"]));
}

/// Another template, with these settings in place of the default one's.
pub fn add_template(lab: &Lab, node: &str, vmid: u32, more: Value) {
    let base = json!({
        "name": format!("base{vmid}"), "template": 1, "scsihw": "virtio-scsi-pci", "serial0": "socket", "boot": "order=scsi0",
        "net0": "virtio=BC:24:11:00:00:99,bridge=vmbr0", "scsi0": format!("local-lvm:base-{vmid}-disk-0,size=3G"),
        "ide2": format!("local-lvm:vm-{vmid}-cloudinit,media=cdrom"),
    });
    let mut config = with(base, more);
    config.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    lab.add_vm(node, vmid, config, false);
}

/// Three running k3s nodes, 201 to 203, spelled as OpenTofu's provider spells them: with every default written out.
pub fn add_tofu_nodes(lab: &Lab, with_etcd_disk: bool) {
    let key = encoded(KEY);
    for number in 1..=3 {
        let vmid = 200 + number;
        let disk = |volume: &str, gib| {
            format!("{volume},aio=io_uring,backup=1,cache=none,discard=on,iothread=0,replicate=1,size={gib}G")
        };
        let mut config = json!({
            "name": format!("k3s-dev-{number}"), "description": "Managed elsewhere — ask before rebooting.",
            "cores": 6, "sockets": 1, "cpu": "host", "memory": "16384", "balloon": 0, "numa": 0, "onboot": 1,
            "agent": "enabled=0,fstrim_cloned_disks=0,type=virtio", "bios": "seabios", "keyboard": "de", "ostype": "l26",
            "boot": "order=virtio0", "scsihw": "virtio-scsi-pci", "serial0": "socket", "tags": "k3s;k3s-dev;tofu",
            "net0": format!("virtio=BC:24:11:AA:00:0{number},bridge=vmbr0,firewall=0"),
            "smbios1": format!("uuid=11111111-0000-4000-8000-000000000{vmid}"),
            "ide2": format!("Storage:vm-{vmid}-cloudinit,media=cdrom"), "ciuser": "debian", "sshkeys": key,
            "ipconfig0": format!("gw=192.168.1.1,ip=192.168.1.{}/24", 49 + number), "nameserver": "192.168.1.18",
            "virtio0": disk(&format!("Storage:vm-{vmid}-disk-0"), 64), "virtio1": disk(&format!("Storage:vm-{vmid}-disk-1"), 128),
        });
        if with_etcd_disk {
            config["virtio2"] = disk(&format!("local-zfs:vm-{vmid}-disk-0"), 16).into();
        }
        lab.add_vm("proxmox", vmid, config, true);
    }
}

/// Runs a script, and sends its whole process group a signal when `fault` strikes.
pub fn signalled(lab: &Lab, script: &str, signal: &'static str, fault: impl FnOnce(Effect) -> Fault) -> (Run, bool) {
    let group = Arc::new(AtomicU32::new(0));
    let known = group.clone();
    let injected = lab.inject(fault(Effect::after(move |_, _| {
        while known.load(SeqCst) == 0 {
            std::thread::yield_now();
        }
        let kill = format!("kill -s {signal} -- -{}", known.load(SeqCst));
        std::process::Command::new("bash").args(["-c", &kill]).output().unwrap();
    })));
    let child = lab.spawn(script);
    group.store(child.id(), SeqCst);
    let run = child.wait_with_output().unwrap().into();
    lab.clear_faults();
    (run, injected.fired() > 0)
}

/// Kills a script once Proxmox has carried out its first matching request.
#[track_caller]
pub fn kill_after(lab: &Lab, script: &str, method: &str, path: &str) {
    let (run, struck) = signalled(lab, script, "KILL", |effect| Fault::on(method, path, effect));
    assert!(struck, "no {method} {path}: {}", run.stderr);
}

/// The grants that the printed `pveum` lines would make.
pub fn grants(commands: &str) -> Vec<Grant> {
    let lines: Vec<Vec<_>> = commands.lines().map(|line| line.split(' ').collect()).collect();
    let privileges = |role| {
        lines.iter().find(|words| words.starts_with(&["pveum", "role", "add", role])).unwrap()[5]
            .split(',')
            .collect::<Vec<_>>()
    };
    let grant = |words: &Vec<_>| Grant {
        propagate: !words.ends_with(&["--propagate", "0"]),
        ..Grant::new(words[3], &privileges(words[7]))
    };
    lines.iter().filter(|words| words[1] == "acl").map(grant).collect()
}

/// Exports the token that `role` prints for these records.
pub fn with_role_for(lab: &Lab, records: &Value) -> String {
    let commands = lab.pipe(records, "pvepipe vms role").ok().stdout;
    format!("export PROXMOX_VE_API_TOKEN='{}'", lab.add_token(grants(&commands)))
}

/// A key as Proxmox's `sshkeys` takes it.
pub fn encoded(key: &str) -> String {
    key.bytes().map(|byte| format!("%{byte:02X}")).collect()
}

/// The text of the seed ISO that a VM has attached. Its files lie in it as they are.
pub fn seed_text(lab: &Lab, name: &str) -> String {
    let snapshot = lab.snapshot();
    String::from_utf8_lossy(snapshot.medium(lab.vm(name).0, "scsi30").unwrap().bytes.as_ref().unwrap()).into_owned()
}

/// Both `plan` and `apply` fail with this code, and write nothing. Gives the apply.
#[track_caller]
pub fn refused(lab: &Lab, records: &Value, code: &str) -> Run {
    lab.without_writes(|| {
        lab.pipe(records, "pvepipe vms plan").fails(code);
        lab.apply(records).fails(code)
    })
}

pub fn digest(lab: &Lab, program: &str, bytes: &[u8]) -> String {
    lab.write("summed", bytes);
    lab.sh(&format!("{program} summed | cut -d' ' -f1")).ok().stdout.trim().into()
}

pub const REPLACE_DB: &str = "pvepipe vms replace -auto-approve -target db db.json -health true";

/// A clone with a disk that `replace` keeps, and one that it wipes.
pub fn db(more: Value) -> Value {
    let disks = json!([
        {"interface": "virtio1", "storage": "local-lvm", "size_gib": 40},
        {"interface": "virtio2", "storage": "local-lvm", "size_gib": 8, "wipe_on_replace": true},
    ]);
    with(json!({"name": "db", "node": "pve1", "template": 9000, "disks": disks}), more)
}

/// A lab in which this record is `db.json`, and has been applied. Each of its disks holds its slot's name.
pub fn lab_with(record: &Value) -> Lab {
    let lab = Lab::default();
    lab.write("db.json", record.to_string());
    lab.sh("pvepipe vms apply db.json").ok();
    let snapshot = lab.snapshot();
    for slot in ["scsi0", "virtio1", "virtio2"] {
        let volume = snapshot.disk(lab.vm("db").0, slot);
        volume.inspect(|volume| lab.set_content("pve1", &volume.volid, Content::Data(slot.into())));
    }
    lab
}

/// The same for [`db`], after a `replace` that has rebuilt it and then halted.
pub fn halted_lab() -> Lab {
    let lab = lab_with(&db(json!({})));
    lab.sh(&format!("{REPLACE_DB} -after false")).fails("command_failed");
    lab
}

/// A first card with this address.
pub fn addressed(address: &str) -> Value {
    json!({"nics": [{"bridge": "vmbr0", "address": format!("{address}/24"), "gateway": "10.0.0.1"}]})
}

/// Frees `unused0` of [`db`] by hand, and detaches a larger volume that has got its name.
pub fn reuse_name_of_unused(lab: &Lab) -> String {
    let volume = lab.config("db")["unused0"].clone();
    for params in [json!({"delete": "unused0"}), json!({"scsi7": "local-lvm:500"}), json!({"delete": "scsi7"})] {
        lab.on_vm("POST", "db", "/config", params);
    }
    assert_eq!(lab.config("db")["unused0"], volume);
    volume
}

/// Gives [`db`] a volume that carries another VMID, as a CSI driver does.
pub fn attach_claim(lab: &Lab, owner: u32) {
    let volume = format!("local-lvm:vm-{owner}-pvc");
    lab.add_vm("pve1", owner, json!({"unused0": volume}), false);
    lab.on_vm("POST", "db", "/config", json!({"scsi5": volume}));
}

/// Leaves out fields of a VM's mark, as the release that first wrote marks did.
pub fn forget_in_mark(lab: &Lab, name: &str, fields: &[&str]) {
    let description = lab.config(name)["description"].clone();
    let is_kept = |word: &&str| word.split_once('=').is_none_or(|(field, _)| !fields.contains(&field));
    let kept: Vec<_> = description.split(' ').filter(is_kept).collect();
    lab.on_vm("PUT", name, "/config", json!({"description": kept.join(" ")}));
}

/// Runs a command on a terminal. Once it has asked, `meanwhile` runs, and then the answer is yes.
pub fn confirmed_after(lab: &Lab, command: &str, meanwhile: impl FnOnce()) -> Run {
    lab.write("asked.sh", format!("{command} >answered.json"));
    let wait_for = |condition| format!("for try in $(seq 6000); do {condition} && break; sleep 0.02; done");
    let (asked, ready) = (wait_for("grep -qs 'Type yes' screen"), wait_for("[ -e ready ]"));
    let child =
        lab.spawn(&format!("{{ {asked}; touch asked; {ready}; echo yes; }} | script -qefc 'bash asked.sh' screen"));
    lab.await_file("asked");
    meanwhile();
    lab.write("ready", "");
    let status = child.wait_with_output().unwrap().status.code();
    Run { status, stdout: lab.read("answered.json"), stderr: lab.read("screen") }
}

/// Runs a verb of `vms`, with its options, on these records. Its token is the one that `role` prints for that verb.
pub fn vms(lab: &Lab, verb_and_options: &str, records: &Value) -> Run {
    let verb = verb_and_options.split(' ').next().unwrap();
    lab.sh(&format!("{} pvepipe vms {verb_and_options} input.json", login_for(lab, verb, records)))
}

/// The assignment that gives one command that token.
pub fn login_for(lab: &Lab, verb: &str, records: &Value) -> String {
    let token = lab.add_token(grants(&lab.pipe(records, &format!("pvepipe vms role {verb}")).ok().stdout));
    format!("PROXMOX_VE_API_TOKEN='{token}'")
}

/// One that may also take snapshots and use HA.
pub fn token_for_every_verb(lab: &Lab) -> String {
    let mut grants = lab.least_privileges();
    grants.push(Grant::new("/", &["Sys.Audit", "Sys.Console"]));
    grants
        .iter_mut()
        .filter(|grant| grant.path == "/vms")
        .for_each(|grant| grant.privileges.push("VM.Snapshot".into()));
    lab.add_token(grants)
}

/// A lab in which these records have been applied.
pub fn lab_after(records: &Value) -> Lab {
    let lab = Lab::with_cluster(|cluster| {
        add_nfs(cluster);
        cluster.pools = vec!["dev".into(), "prod".into()];
    });
    vms(&lab, "apply", records).ok();
    lab
}

/// `base`, with `value` at a JSON pointer. Its parent must exist.
pub fn edited(mut base: Value, pointer: &str, value: Value) -> Value {
    let (parent, last) = pointer.rsplit_once('/').unwrap();
    match base.pointer_mut(parent).unwrap() {
        Value::Array(list) => list[last.parse::<usize>().unwrap()] = value,
        object => object[last] = value,
    }
    base
}

pub const OTHER_KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGV2ZXJ5IGJ5dGUgb2YgdGhpcyBrZXkgaXMgdGV4dC4u new@example.lan";

/// Stands in for `ssh` and a guest whose home is the folder `guest`. It offers the keys in the file `my_keys`.
pub fn add_guest_with(lab: &Lab, authorized_keys: &str) {
    let ssh = r#"#!/bin/sh
[ "$1" != -G ] || exit 0
while read -r key; do
  grep -qF "$key" guest/.ssh/authorized_keys || continue
  echo "debug1: Server accepts key: $(echo "$key" | ssh-keygen -lf -)" >&2
  HOME=$PWD/guest exec sh <&3
done 3<&0 <my_keys
echo 'Permission denied (publickey).' >&2
exit 255
"#;
    lab.program("ssh", ssh);
    std::fs::create_dir_all(lab.path("guest/.ssh")).unwrap();
    lab.write("guest/.ssh/authorized_keys", authorized_keys);
    lab.write("my_keys", format!("{OTHER_KEY}\n{KEY}\n"));
}
