//! Runs every later stage's planner on one record, against predictions, and collects what would be written.

use pvepipe_cluster::{Cluster, Found, Stock, not_ours, scratch_for};
use pvepipe_decide::model::{RollKind, Vm};
use pvepipe_decide::plan::seed::Medium;
use pvepipe_decide::plan::{
    Planner, ownership, create, claims, clone_route, disks, first_start, inheritance, native, origin, outlook, own_mark,
    predict_all, roll, seed, settings,
};
use pvepipe_filter::say;
use pvepipe_proxmox::Result;
use pvepipe_proxmox::shared::{self, Age};
use pvepipe_record::{Code, Delivery, Failure, Note, Phase, Power, Record, Status};

use crate::needs::{self, Needs};
use crate::{addresses, media};

#[derive(Clone, Copy)]
pub enum Intent<'a> {
    Apply {
        adopt: bool,
        /// The last stage makes a template of the VM, and does not start it.
        as_template: bool,
    },
    /// Of these VMs, or if there are none, of those that are outdated.
    Replace(&'a [String]),
}

impl Intent<'_> {
    /// What the last stage takes on a VM that has not had its first start.
    fn last_privilege(self) -> &'static str {
        if matches!(self, Self::Apply { as_template: true, .. }) { "VM.Allocate" } else { "VM.PowerMgmt" }
    }
}

pub struct Rehearsal<'a> {
    pub record: &'a mut Record,
    pub needs: Needs,
    pub problems: Vec<Failure>,
}

/// Asks at once for what nearly every record will want. A failure is met again by whoever needs the answer.
pub fn read_ahead<'a>(cluster: &Cluster, mut records: impl Iterator<Item = &'a Record>) {
    if records.all(|record| record.status.endpoint.as_ref().is_none_or(|endpoint| endpoint == cluster.api.endpoint())) {
        cluster.prepare_to_search();
    }
}

fn read_ahead_for_new_vm(cluster: &Cluster, record: &Record, node: &str) {
    let origin = || match &record.image {
        Some(image) => drop(cluster.find_image(node, image, Age::Any)),
        None => drop(cluster.template(record)),
    };
    let version = || record.image.iter().for_each(|_| drop(cluster.require_imports()));
    let volumes = || {
        let Ok(known) = cluster.storages(node) else { return };
        let named = record.disks.iter().filter_map(|disk| disk.storage.as_deref());
        let usable = named.filter(|storage| known.usable(storage, "images").is_ok());
        shared::parallel_map(usable, 4, |storage| cluster.files(node, storage, "images", Age::Any));
    };
    shared::read_ahead([&origin, &volumes, &|| drop(needs::bridges(cluster, node)), &version]);
}

impl<'a> Rehearsal<'a> {
    pub fn run(record: &'a mut Record, intent: Intent) -> Self {
        let mut rehearsal = Self { record, needs: Needs::default(), problems: Vec::new() };
        let outcome = Cluster::for_record(rehearsal.record).and_then(|cluster| {
            let rehearsed = rehearsal.stages(cluster, intent);
            rehearsal.note(rehearsed);
            rehearsal.needs.check(cluster, rehearsal.record, &mut rehearsal.problems)
        });
        rehearsal.note(outcome);
        rehearsal
    }

    /// Keeps a problem and goes on, so that all are reported at once.
    fn note<T, E: Into<Failure>>(&mut self, result: std::result::Result<T, E>) -> Option<T> {
        result.map_err(|error| self.problems.push(error.into())).ok()
    }

    fn stages(&mut self, cluster: &Cluster, intent: Intent) -> Result<()> {
        let mut twin = Record { status: Status { dry_run: true, ..Status::default() }, ..self.record.clone() };
        if twin.is_image_only() {
            self.settle_on(cluster, twin.node()?)?;
            return self.image(cluster, &twin);
        }
        let search = cluster.search(&twin, Age::Any)?;
        for spare in search.spares {
            let note = Note::new("vm", format!("VM {} is a twin that was never started", spare.vmid));
            self.record.status.add_note(note.hint(format!("on {}: qm destroy {}", spare.node, spare.vmid)));
        }
        let vm = match (search.found, intent) {
            (Found::Ours(vm), _) => self.existing(cluster, &mut twin, vm, intent)?,
            (Found::Unmarked(mut vm), Intent::Apply { adopt: true, .. }) => {
                let found = vm.clone();
                self.needs.node = Some(vm.node.clone());
                let writes =
                    predict_all(&mut twin, &mut vm, &|record, vm| ownership::adoption(record, &found, vm, false))?;
                self.needs.add_writes(&found, &writes);
                Cluster::report(self.record, &vm);
                Some(vm)
            }
            (Found::Unmarked(vm), _) => return Err(not_ours(&twin, &vm).into()),
            (Found::Absent(slot), Intent::Apply { .. }) => {
                self.needs.on_vm(intent.last_privilege());
                Some(self.absent(cluster, &mut twin, slot?)?)
            }
            (Found::Absent(_), Intent::Replace(_)) => {
                return Err(Failure::new(Code::NoSuchVm, format!("{} does not exist", twin.label()))
                    .hint("apply first")
                    .into());
            }
        };
        vm.map_or(Ok(()), |vm| self.configure(cluster, &mut twin, vm))
    }

    fn settle_on(&mut self, cluster: &Cluster, node: &str) -> Result<()> {
        cluster.survey(Age::Any)?.require_online(node)?;
        self.needs.node = Some(node.into());
        Ok(())
    }

    /// Gives the VM as the stages will meet it, or `None` if they will leave it alone.
    fn existing(&mut self, cluster: &Cluster, twin: &mut Record, mut vm: Vm, intent: Intent) -> Result<Option<Vm>> {
        Cluster::report(self.record, &vm);
        let mark = own_mark(twin, &vm)?;
        self.needs.vmid = Some(vm.vmid);
        let node = twin.node.clone().filter(|_| vm.is_new(&mark)).unwrap_or_else(|| vm.node.clone());
        self.settle_on(cluster, &node)?;
        let survey = cluster.survey(Age::Any)?;
        if let Some(unknown) = twin.node.as_ref().filter(|wanted| !survey.nodes.contains_key(*wanted)) {
            say::warn(&twin.label(), format_args!("the cluster has no node {unknown}; the VM is on {}", vm.node));
        }
        if node != vm.node {
            self.needs.on_vm("VM.Migrate");
        }
        if twin.template.is_some() && vm.is_new(&mark) && !origin::root_differs(twin, &mark) {
            clone_route::check_whole(&vm, &cluster.template(twin)?)?;
        }
        first_start::check_origin(twin, &vm, &mark)?;
        if mark.phase != Phase::Done {
            self.needs.on_vm("VM.Config.Options");
        }
        if mark.phase != Phase::Done && !vm.is_running() && !vm.is_template() {
            self.needs.on_vm(intent.last_privilege());
        }
        let Intent::Replace(targets) = intent else { return Ok((!mark.is_rolling()).then_some(vm)) };
        let is_due = match targets {
            [] => roll::reason(RollKind::Replace, twin, &vm, &mark).is_some(),
            _ => twin.is_among(targets),
        };
        if !is_due && (!mark.is_rolling() || roll::can_be_called_off(&mark)) {
            return Ok(None);
        }
        roll::check(RollKind::Replace, twin, &vm, &mark)?;
        self.needs.on_vm("VM.PowerMgmt");
        (twin.status.rolling, vm.power) = (true, Some(Power::Stopped));
        let stamps = Default::default();
        self.stage(twin, &mut vm, &|record, vm| roll::take_down(record, vm, RollKind::Replace, mark.rebuilds, &stamps));
        if twin.template.is_some() {
            let template = cluster.template(twin)?;
            self.needs.privilege(format!("/vms/{}", template.vmid), "VM.Clone");
            if let Some(scratch) = scratch_for(twin, &vm, &template) {
                cluster.route(&scratch, &template)?;
                ["VM.Allocate", "VM.Migrate"]
                    .into_iter()
                    .for_each(|privilege| self.needs.privilege(needs::ANY_VM.into(), privilege));
            }
        }
        Ok(Some(vm))
    }

    fn absent(&mut self, cluster: &Cluster, twin: &mut Record, vmid: u32) -> Result<Vm> {
        (self.record.status.vmid, self.record.status.node, self.record.status.phase) = (None, None, None);
        self.needs.vmid = Some(vmid);
        self.settle_on(cluster, twin.node()?)?;
        read_ahead_for_new_vm(cluster, twin, twin.node()?);
        self.needs.add_new_vm(twin);
        let request = if twin.template.is_some() {
            let template = cluster.template(twin)?;
            let route = self.note(cluster.route(twin, &template)).unwrap_or_default();
            let request = create::clone(twin, &template, &route, vmid)?;
            self.needs.add_clone(cluster, twin, &template, &request.vm);
            if twin.delivery().is_some()
                && !native::has_drive(&template)
                && template.config.drives().iter().all(|(_, drive)| !drive.is_iso_seed())
            {
                let hint = format!(
                    "if its system has cloud-init, give it a drive: qm set {} --ide2 STORAGE:cloudinit",
                    template.vmid
                );
                self.problems.push(
                    Failure::new(Code::BadTemplate, format!("template {} has no cloud-init drive", template.vmid))
                        .hint(hint),
                );
            }
            request
        } else {
            if twin.image.is_none() && twin.disks.is_empty() {
                say::warn(&twin.label(), "has no template, image or disk, so it will have no system to boot");
            }
            let request = create::blank(twin, vmid)?;
            self.needs.add_creation(&request.params);
            request
        };
        twin.status.changes = request.changes;
        Ok(Vm { node: twin.node()?.into(), ..request.vm })
    }

    fn configure(&mut self, cluster: &Cluster, twin: &mut Record, mut vm: Vm) -> Result<()> {
        self.needs.vmid = Some(vm.vmid);
        let held = claims::held(twin, &vm);
        let problems_before = outlook::problems(&vm);
        let memory_before = if vm.is_running() { vm.config.memory_mib() } else { 0 };
        self.stage(twin, &mut vm, &|record, vm| ownership::step(record, vm, false));
        self.stage(twin, &mut vm, &settings::step);
        if disks::needs_source(twin, &vm)? {
            let image = self.image(cluster, twin);
            self.note(image);
        }
        self.stage(twin, &mut vm, &|record, vm| disks::step(record, vm, Some("source:0")));

        let is_unbooted = vm.awaits_first_boot(&own_mark(twin, &vm)?, twin);
        if is_unbooted || vm.is_running() {
            self.needs.more_memory_mib = vm.config.memory_mib().saturating_sub(memory_before);
            self.needs.memory_mib = vm.config.memory_mib();
        }
        if is_unbooted {
            self.first_boot(cluster, twin, &mut vm)?;
        }
        // A VM that has booted is not refused for what it has had all along.
        let is_new = |problem: &Failure| is_unbooted || !problems_before.contains(problem);
        self.problems.extend(outlook::problems(&vm).into_iter().filter(is_new));
        self.needs.claims = claims::wanted(twin, &vm, is_unbooted);
        self.needs.claims.retain(|claim| !held.contains(claim));
        Ok(())
    }

    /// Seeds the VM, and judges it as its guest will find it.
    fn first_boot(&mut self, cluster: &Cluster, twin: &mut Record, vm: &mut Vm) -> Result<()> {
        vm.node = self.needs.node.clone().unwrap_or_else(|| vm.node.clone());
        let mut notes = Vec::new();
        if let Some(delivery) = seed::delivery(twin, vm) {
            addresses::warn_of_far_gateways(twin);
            let medium = self.medium(cluster, twin, delivery);
            if let Some(medium) = self.note(medium) {
                self.stage(twin, vm, &|record, vm| seed::step(record, vm, &medium));
            }
            if delivery != Delivery::Native {
                notes = inheritance::notes(twin, vm, &cluster.inherited(twin, vm)?);
            }
        }
        notes.into_iter().chain(outlook::notes(twin, vm)).for_each(|note| self.record.status.add_note(note));
        self.problems.extend(media::missing(cluster, twin, vm)?);
        Ok(())
    }

    fn stage(&mut self, twin: &mut Record, vm: &mut Vm, planner: Planner) {
        let before = vm.clone();
        let writes = predict_all(twin, vm, planner);
        self.note(writes).inspect(|writes| self.needs.add_writes(&before, writes));
    }

    fn image(&mut self, cluster: &Cluster, twin: &Record) -> Result<()> {
        let (Some(image), Some(node)) = (&twin.image, self.needs.node.clone()) else { return Ok(()) };
        let digest = pvepipe_fetch::stated_checksum(image).map(|checksum| checksum.hex);
        let usable = cluster.storages(&node)?.usable(image.storage(), "import").map(drop);
        let stock = match usable {
            Ok(()) => cluster.stock(&node, image, digest.as_deref(), Age::Any)?,
            Err(problem) => return cluster.require_imports().and(Err(problem.into())),
        };
        if matches!(stock, Stock::Known(_) | Stock::Assumed(_)) {
            return Ok(());
        }
        // Verifying a file takes the same privilege as storing one.
        self.needs.privilege(format!("/storage/{}", image.storage()), "Datastore.AllocateTemplate");
        if matches!(stock, Stock::Unverified(_)) {
            return Ok(());
        }
        self.note(cluster.require_imports());
        self.needs.space.push((image.storage().into(), 0));
        Ok(pvepipe_fetch::check_source(image)?)
    }

    fn medium(&mut self, cluster: &Cluster, twin: &Record, delivery: Delivery) -> Result<Medium> {
        let storages = cluster.storages(self.needs.node.as_deref().unwrap_or_default())?;
        if delivery != Delivery::Native {
            self.note(twin.rendered());
        }
        Ok(match delivery {
            Delivery::Native => Medium::Native,
            Delivery::Snippet => {
                let place =
                    twin.cloud_init.as_ref().and_then(|cloud_init| cloud_init.snippet.clone()).unwrap_or_default();
                storages.usable(place.storage(), "snippets")?;
                // Proxmox shows snippets to no lesser privilege.
                self.needs.privilege(format!("/storage/{}", place.storage()), "Datastore.Allocate");
                Medium::Snippets(
                    ["user", "meta", "network"].map(|part| format!("{part}=planned:snippets/pvepipe_0")).join(","),
                )
            }
            Delivery::Iso => {
                let storage = &cluster.seed_storage(twin, &storages.node)?.id;
                self.needs.privilege(format!("/storage/{storage}"), "Datastore.AllocateTemplate");
                self.needs.space.push((storage.clone(), 0));
                if !cluster.permissions()?.has(&format!("/storage/{storage}"), "Datastore.Allocate") {
                    say::warn(
                        &twin.label(),
                        format_args!(
                            "without Datastore.Allocate on /storage/{storage}, its seed cannot be removed again"
                        ),
                    );
                }
                Medium::Iso { volume: format!("{storage}:iso/pvepipe_planned_0.iso"), gone: None }
            }
        })
    }
}
