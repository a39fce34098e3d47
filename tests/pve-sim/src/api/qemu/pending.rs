//! From the pending section to the config: all of it on a stopped VM, and what can be hot-plugged on a running one.

use super::hotplug;
use crate::call::Call;
use crate::error::{ApiError, Outcome};
use crate::model::{Drive, Guest, State, family, is_drive, split_list};
use std::collections::BTreeMap;

/// Takes a drive out of use: an own disk becomes `unusedN`, and a cloud-init drive is freed.
pub fn release(job: &Call, vm: &mut Guest, state: &mut State, line: &str) {
    let drive = Drive::parse(line);
    let Some(volid) = drive.volid().filter(|volid| volid.owner() == Some(job.vmid)) else { return };
    if drive.is_cloudinit() {
        // Proxmox only logs this failure, and does not count it as a warning.
        if let Err(error) = state.try_free(&vm.node, &volid) {
            job.log(error.text());
        }
    } else {
        vm.add_unused(&drive.file);
    }
}

/// Frees the volume of a drive that is deleted with `force`, if it is the VM's own.
fn destroy(job: &Call, vm: &Guest, state: &mut State, key: &str) -> Outcome<()> {
    let volid = vm.get(key).and_then(|line| Drive::parse(line).volid());
    let Some(volid) = volid.filter(|volid| volid.owner() == Some(job.vmid)) else { return Ok(()) };
    let path = format!("/storage/{}", volid.storage);
    if !job.who.has(&path, "Datastore.AllocateSpace") {
        return Err(ApiError::forbidden(&format!("{path}, Datastore.AllocateSpace")));
    }
    vm.check_freeable(key, &volid)?;
    state.try_free(&vm.node, &volid)
}

/// Drops a pending value, but not the disk that was made for it.
pub fn discard(job: &Call, vm: &mut Guest, state: &mut State, key: &str) {
    if let Some(line) = vm.pending.remove(key).filter(|_| is_drive(key)) {
        release(job, vm, state, &line);
    }
}

/// On a running VM, only the `touched` keys are tried.
pub fn apply(job: &Call, vm: &mut Guest, state: &mut State, touched: &dyn Fn(&str) -> bool) -> Outcome<()> {
    vm.pending.retain(|key, value| vm.config.get(key) != Some(value));
    vm.pending_deletes.retain(|key, _| vm.config.contains_key(key));
    let deletes = vm.pending_deletes.keys().map(|key| (key.clone(), None));
    let changes: Vec<_> =
        deletes.chain(vm.pending.iter().map(|(key, value)| (key.clone(), Some(value.clone())))).collect();
    let mut errors = BTreeMap::new();
    for (key, new) in changes {
        if vm.running && !is_immediate(&key) {
            match if touched(&key) { hotplug::attempt(vm, state, &key, new.as_deref()) } else { Ok(false) } {
                Ok(true) => {}
                Ok(false) => continue,
                Err(why) => {
                    errors.insert(key, format!("hotplug problem - {why}\n"));
                    continue;
                }
            }
        }
        let forced = is_drive(&key) && vm.pending_deletes.get(&key) == Some(&true);
        if forced && let Err(error) = destroy(job, vm, state, &key) {
            let context = match vm.running {
                true => "hotplug problem - ".to_owned(),
                false => format!("unable to apply pending change {key} : "),
            };
            errors.insert(key, context + &error.text());
            continue;
        }
        if new.is_none() {
            vm.disconnected.remove(&key);
        }
        vm.pending.remove(&key);
        vm.pending_deletes.remove(&key);
        if let Some(old) = vm.config.remove(&key).filter(|_| is_drive(&key) && !forced)
            && new.as_deref().is_none_or(|new| Drive::parse(new).file != Drive::parse(&old).file)
        {
            // A medium swapped into a running VM's cloud-init drive leaves that volume behind.
            let swapped = vm.running
                && Drive::parse(&old).is_cloudinit()
                && new.as_deref().is_some_and(|new| Drive::parse(new).file != "none");
            if !swapped {
                release(job, vm, state, &old);
            }
        }
        vm.config.extend(new.map(|value| (key, value)));
    }
    if errors.is_empty() { Ok(()) } else { Err(ApiError::parameters(errors)) }
}

/// Applies all that is pending, as a start and a stop do. A failure does not fail them.
pub fn apply_at_rest(job: &Call) {
    if job.vm().is_ok_and(|vm| vm.has_pending())
        && let Err(error) = job.write_config(|vm, state| apply(job, vm, state, &|_| true))
    {
        job.log(error.text());
    }
}

fn is_immediate(key: &str) -> bool {
    let general = "description hookscript lock migrate_downtime migrate_speed name onboot protection shares startup tags vmstatestorage";
    let cloud_init = "cicustom cipassword citype ciupgrade ciuser ipconfig nameserver searchdomain sshkeys";
    split_list(general).chain(split_list(cloud_init)).any(|name| name == family(key))
}
