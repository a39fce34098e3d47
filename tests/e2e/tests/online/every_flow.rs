//! Each Proxmox flow with small inputs, for the tests that take all of them through their verbs.

use pve_sim::Content;
use pvepipe_e2e::{Lab, Web, qcow2};
use serde_json::json;

use crate::fixtures::{QFENCE, SITE, WITNESS};

pub struct Flow {
    pub name: &'static str,
    options: String,
    /// The same options with an edit that makes `replace` take every VM. A template is never replaced.
    edited_options: Option<String>,
}

impl Flow {
    /// What follows `pvepipe` on the command line.
    pub fn line(&self, verb: &str) -> String {
        format!("{} {verb} {}", self.name, self.options)
    }

    pub fn edited_line(&self, verb: &str) -> Option<String> {
        Some(format!("{} {verb} {}", self.name, self.edited_options.as_ref()?))
    }
}

/// k3s and qfence have several VMs at work side by side; the others differ in the route they take.
pub fn flows(web: &Web) -> Vec<Flow> {
    let [old, new] = [1, 2].map(|release| web.serve(&format!("release{release}.qcow2"), qcow2(2, release)));
    let voters = |name, options: String| {
        let edited_options = Some(format!("{options} -var qfence_repo_ref=v2"));
        Flow { name, options, edited_options }
    };
    let template =
        format!("-var target_node=pve2 -var template_vm_id=9100 -var template_name=t -var image_source={old}");
    let one_site = r#"-var 'sites={east="10.20.0.11/24"}' -var 'placement={east="pve1",witness="pve3"}'"#;
    let k3s = |image: &str| format!("-var node_count=2 -var image_source={image}");
    vec![
        Flow { name: "template", options: template, edited_options: None },
        voters("site", SITE.into()),
        voters("witness", WITNESS.into()),
        voters("qfence", format!("{QFENCE} {one_site}")),
        Flow { name: "k3s", options: k3s(&old), edited_options: Some(k3s(&new)) },
        Flow { name: "vms", options: "vm.json".into(), edited_options: Some("edited.json".into()) },
    ]
}

/// Adds the files that the `vms` flow reads, and somebody else's VM.
pub fn furnish(lab: &Lab) {
    lab.add_vm("pve1", 300, json!({"name": "stranger", "scsi0": "local-lvm:vm-300-disk-0,size=1G"}), true);
    lab.write("local.qcow2", qcow2(2, 9));
    for (file, user) in [("vm.json", "ops"), ("edited.json", "dev")] {
        let disks = json!([
            {"from_image": true, "storage": "local-lvm", "size_gib": 4},
            {"interface": "scsi1", "storage": "Storage", "size_gib": 1},
        ]);
        let record = json!({
            "name": "db1", "node": "pve1", "image": {"path": "local.qcow2"}, "disks": disks, "cloud_init": {"user": user},
        });
        lab.write(file, record.to_string());
    }
}

/// Writes each blank volume's name into it, so that a volume which was made anew can be told from the one that was there.
pub fn fill_blank_volumes(lab: &Lab) {
    for volume in lab.snapshot().volumes.iter().filter(|volume| volume.content == Content::Blank) {
        lab.set_content(volume.node.as_deref().unwrap(), &volume.volid, Content::Data(volume.volid.clone()));
    }
}
