//! What an ISO or a snippet takes over from the VM's own cloud-init settings, and what it cannot.

use pvepipe_record::{Delivery, Inherited, Nic, Note, Record, ssh_keys};

use super::{native, native_keys};
use crate::model::{Vm, file_names, spelling};

/// The VM's settings that the record leaves out. A clone has them from its template.
pub fn of(record: &Record, vm: &Vm) -> Inherited {
    let vm = &native::withdrawal(record, vm).outcome(vm);
    let asked = record.cloud_init.clone().unwrap_or_default();
    let unless = |is_asked: bool, key: &str| vm.config.get(key).filter(|_| !is_asked).unwrap_or_default();
    let is_left_out = |index: usize| record.nics.get(index).is_none_or(|nic| !nic.is_addressed());
    let servers = spelling::tags(unless(!asked.dns_servers.is_empty(), "nameserver"));
    Inherited {
        user: Some(unless(asked.verbatim || asked.user.is_some(), "ciuser").to_owned()).filter(|user| !user.is_empty()),
        ssh_keys: native_keys::decode(unless(asked.verbatim || !asked.ssh_keys.is_empty(), "sshkeys")),
        upgrade: spelling::is_on(Some(unless(asked.verbatim || asked.upgrade.is_some(), "ciupgrade"))),
        dns_servers: servers.filter_map(|server| server.parse().ok()).collect(),
        search_domains: spelling::tags(unless(asked.domain.is_some(), "searchdomain")).map(str::to_owned).collect(),
        nics: native::addressed_cards(vm).filter(|(index, _)| is_left_out(*index)).collect(),
    }
}

/// Whether the guest would have static addresses only, and no name server.
pub fn lacks_resolver(record: &Record, inherited: &Inherited) -> bool {
    let asked = record.cloud_init.iter().flat_map(|cloud_init| &cloud_init.dns_servers);
    let cards: Vec<_> = record.nics.iter().chain(inherited.nics.values()).filter(|nic| nic.is_addressed()).collect();
    let has_server = asked.chain(&inherited.dns_servers).next().is_some();
    !has_server && !cards.is_empty() && !cards.into_iter().any(Nic::uses_dhcp)
}

/// Says what the seed takes over, and what is lost with Proxmox's drive.
pub fn notes(record: &Record, vm: &Vm, inherited: &Inherited) -> Vec<Note> {
    let mut notes = Vec::new();
    let taken = in_words(inherited);
    if !taken.is_empty() {
        let message = format!("takes from Proxmox what the record and its user_data leave out: {}", taken.join("; "));
        let hint = "to do without one, give the record its own, or delete it under Cloud-Init in Proxmox";
        notes.push(Note::new("cloud_init", message).hint(hint));
    }
    if lacks_resolver(record, inherited) {
        let note = Note::new("nameserver", "is not set, and no card uses DHCP, so the guest will resolve no names");
        let hint = format!("set cloud_init.dns_servers; or grant Sys.Audit on /nodes/{}, to use that node's", vm.node);
        notes.push(note.hint(hint));
    }
    let has_password = record.cloud_init.as_ref().is_some_and(|cloud_init| cloud_init.password_hash.is_some());
    if record.cloud_init.as_ref().is_some_and(|cloud_init| cloud_init.verbatim) {
        let lost = ["ciuser", "sshkeys", "cipassword"].into_iter().filter(|key| vm.config.get(key).is_some());
        notes.extend(lost.map(|key| Note::new(key, "does not reach the guest, as its user_data is `verbatim`")));
    } else if vm.config.get("cipassword").is_some() && !has_password {
        let note = Note::new("cipassword", "does not reach the guest, as Proxmox never shows it for a seed to repeat");
        notes.push(note.hint("set cloud_init.password_hash"));
    }
    let is_iso = record.delivery() == Some(Delivery::Iso);
    for (_, volume) in vm.config.snippets().iter().filter(|(_, volume)| is_iso && !file_names::is_seed(volume)) {
        let note = Note::new("cicustom", format!("{volume} does not reach the guest, as the seed is an ISO"));
        notes.push(note.hint("put what it does in cloud_init.user_data"));
    }
    notes
}

fn in_words(inherited: &Inherited) -> Vec<String> {
    let Inherited { user, ssh_keys, upgrade, dns_servers, search_domains, nics } = inherited;
    let addresses = nics.values().flat_map(Nic::static_addresses);
    let mut words = Vec::from_iter(user.iter().map(|user| format!("the user {user}")));
    let comments = ssh_keys.iter().filter_map(|key| Some(ssh_keys::split(key)?.comment.join(" ")));
    words.extend(comments.map(|comment| format!("the SSH key {comment}").trim_end().to_owned()));
    words.extend(upgrade.then(|| "the package upgrade".to_owned()));
    words.extend(addresses.map(|address| format!("the address {address}")));
    words.extend(dns_servers.iter().map(|server| format!("the name server {server}")));
    words.extend(search_domains.iter().map(|domain| format!("the search domain {domain}")));
    words
}
