//! Where an existing domain differs from its record: a change if nothing is lost by it, else a note.

use pvepipe_record::{Change, Disk, Effect, Note, Slot, Verb};

use super::{GIB, Plan, Step, virsh};
use crate::host::{Amount, Domain, Drive, Hardware, Pool};
use crate::mark::Mark;
use crate::names;
use crate::wanted::Wanted;

pub const REBUILD: &str = "destroy the domain and apply again; its data disks go with it";
const EDIT: &str = "change it with `virsh edit`";

pub fn settings(plan: &mut Plan, wanted: &Wanted, domain: &Domain, mark: &Mark) {
    let uuid = domain.uuid.as_str();
    let set = |command, value: &str, flags: &[&str]| virsh(&[&[command, uuid, value, "--config"], flags].concat());
    amount(
        plan,
        domain,
        "cores",
        wanted.cores,
        |hardware| hardware.cores,
        |cores| [set("setvcpus", &cores.to_string(), &["--maximum"]), set("setvcpus", &cores.to_string(), &[])],
    );
    amount(
        plan,
        domain,
        "memory",
        wanted.memory_mib,
        |hardware| hardware.memory_mib,
        |mib| [set("setmaxmem", &format!("{mib}MiB"), &[]), set("setmem", &format!("{mib}MiB"), &[])],
    );
    for (index, card) in wanted.cards.iter().enumerate() {
        let has = domain.config.cards.get(index);
        if has != Some(card) {
            let note =
                Note::new(format!("net{index}"), "a domain's cards are left as they are").verb(Verb::Edit).hint(EDIT);
            plan.notes.push(note.values(has.map(ToString::to_string).as_deref(), card));
        }
    }
    let base = names::base_file(&wanted.image);
    if base != mark.base {
        let note = awaits_replace("image", "the root disk was built from another image");
        plan.notes.push(note.values(Some(&mark.base), base));
    }
    if mark.first_boot.as_ref() != Some(&wanted.first_boot) {
        plan.notes.push(awaits_replace("seed", "it has had its first boot, with other content"));
    }
}

fn amount(
    plan: &mut Plan,
    domain: &Domain,
    setting: &str,
    wanted: Option<u32>,
    of: fn(&Hardware) -> Amount,
    steps: impl Fn(u64) -> [Step; 2],
) {
    let Some(wanted) = wanted.map(u64::from) else { return };
    let (config, live) = (of(&domain.config), domain.live.as_ref().map(of));
    let pending = live.filter(|live| live.maximum != wanted);
    if config != (Amount { current: wanted, maximum: wanted }) {
        let before = if config.current == wanted { config.maximum } else { config.current };
        let effect = if pending.is_some() { Effect::Restart } else { Effect::Now };
        plan.add(Change::set(setting, Some(&before.to_string()), wanted).effect(effect), steps(wanted));
    } else if let Some(live) = pending {
        plan.notes.push(awaits_restart(setting).values(Some(&live.maximum.to_string()), wanted));
    }
}

fn awaits_restart(setting: impl ToString) -> Note {
    let note = Note::new(setting, "it takes effect at the domain's next start");
    note.effect(Effect::Restart).verb(Verb::Restart).hint("restart does that")
}

fn awaits_replace(setting: &str, message: &str) -> Note {
    let note = Note::new(setting, message).effect(Effect::Replace).verb(Verb::Replace);
    note.hint("replace gives it a new root disk, and keeps its data disks")
}

pub fn autostart(plan: &mut Plan, wanted: &Wanted, domain: Option<&Domain>, mark: &Mark) {
    let has = domain.map(|domain| domain.autostart);
    if let Some(on_boot) = wanted.on_boot.filter(|&on_boot| on_boot != has.unwrap_or_default()) {
        let flags: &[&str] = if on_boot { &[] } else { &["--disable"] };
        let change = Change::set("onboot", has.map(|has| if has { "1" } else { "0" }), u8::from(on_boot));
        plan.add(change, [virsh(&[&["autostart", &mark.uuid], flags].concat())]);
    }
}

pub fn disk(plan: &mut Plan, pool: &Pool, domain: &Domain, mark: &Mark, slot: Slot, disk: &Disk, drive: &Drive) {
    let (file, device) = (names::disk_file(&mark.name, slot), names::device(slot));
    if !mark.disks.contains(&slot) || drive.path != Some(pool.path(&file)) {
        let note =
            Note::new(slot, "the drive holds a file that pvepipe did not make, so it is left alone").verb(Verb::Edit);
        return plan.notes.push(note.values(drive.path.as_deref(), pool.path(&file)));
    }
    let live = domain.live.as_ref().map(|live| live.drives.get(&device));
    if live == Some(None) {
        plan.notes.push(awaits_restart(slot));
    }
    let options = [
        ("serial", drive.serial.clone(), disk.guest_serial()),
        ("cache", drive.cache.clone(), disk.cache.map(|cache| cache.to_string())),
        ("discard", Some(drive.discard.to_string()), disk.discard.map(|discard| discard.to_string())),
    ];
    for (option, has, asked) in options {
        if let Some(asked) = asked.filter(|asked| Some(asked) != has.as_ref()) {
            plan.notes.push(
                Note::new(slot, format!("its {option} is left as it is"))
                    .values(has.as_deref(), asked)
                    .verb(Verb::Edit)
                    .hint(EDIT),
            );
        }
    }
    let Some((volume, gib)) = pool.volumes.get(&file).zip(disk.size_gib) else { return };
    let (has, asked) =
        (format!("{} GiB", (volume.bytes as f64 / GIB as f64 * 100.0).round() / 100.0), format!("{gib} GiB"));
    let bytes = u64::from(gib) * GIB;
    if bytes < volume.bytes {
        let note = Note::new(slot, "a disk is never shrunk").values(Some(&has), asked);
        plan.notes.push(note.verb(Verb::Edit).hint("write the size that it has in the record"));
    } else if bytes > volume.bytes {
        // A file that QEMU has open may be grown only by QEMU.
        let grow = match live.flatten().filter(|live| live.path == drive.path) {
            Some(_) => virsh(&["blockresize", &domain.uuid, &device, &format!("{bytes}B")]),
            None => virsh(&["vol-resize", "--pool", &pool.uuid, "--vol", &file, "--capacity", &bytes.to_string()]),
        };
        plan.add(Change::set(slot, Some(&has), asked), [grow]);
    }
}

pub fn unfinished_roll(mark: &Mark) -> Option<Note> {
    let kind = mark.roll?.kind;
    let note = Note::new("vm", format!("its {kind} has not finished")).hint(format!("run {kind} again"));
    Some(note.verb(kind.verb()).code(Note::UNFINISHED_ROLL))
}
