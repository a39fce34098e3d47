//! Every call: where it runs, the privilege that guards it, and its parameters.

use super::ha::{groups, resources, rules};
use super::qemu::{clone, config, create, lifecycle, listing, migrate, move_disk, power, rollback, snapshots};
use super::{cluster, download, mappings, nodes, pools, storage, tasks, upload};
use crate::call::Call;
use crate::error::Outcome;
use crate::schema::Rule::*;
use crate::schema::vm::{DISK_OR_UNUSED_SLOT, DISK_SLOT, OPTIONS};
use crate::schema::*;

/// Which process serves a call.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Server {
    /// pveproxy, on the node in the path if there is one.
    Proxy,
    /// pvedaemon, likewise.
    Daemon,
    /// pvedaemon, and it forks a task.
    Fork,
    /// As `Fork`, but always on the node that the client talks to.
    Upload,
}
use Server::*;

pub(super) struct Route {
    /// `METHOD PATH`. `{node}/…` is short for `/nodes/{node}/…`, and `{vmid}/…` for `{node}/qemu/{vmid}/…`.
    pub call: &'static str,
    pub server: Server,
    /// `ACL-PATH PRIVILEGE|PRIVILEGE`, checked before all else. Handlers check the rest.
    pub guard: &'static str,
    pub params: &'static [Table],
    pub handler: fn(&Call) -> Outcome,
}

const fn route(
    call: &'static str,
    server: Server,
    guard: &'static str,
    params: &'static [Table],
    handler: fn(&Call) -> Outcome,
) -> Route {
    Route { call, server, guard, params, handler }
}

const AUDIT: &str = "/vms/{vmid} VM.Audit";
const POWER: &str = "/vms/{vmid} VM.PowerMgmt";
const SNAPSHOTS: &str = "/vms/{vmid} VM.Snapshot";
const CONFIGURE: &str = "/vms/{vmid} VM.Config.Disk|VM.Config.CDROM|VM.Config.CPU|VM.Config.Memory|VM.Config.Network|VM.Config.HWType|VM.Config.Options|VM.Config.Cloudinit";
const READ_STORAGE: &str = "/storage/{storage} Datastore.Audit|Datastore.AllocateSpace";
const ADD_FILE: &str = "/storage/{storage} Datastore.AllocateTemplate";
const READ_HA: &str = "/ Sys.Audit";
const WRITE_HA: &str = "/ Sys.Console";

const UPDATE: Table = &[("delete revert", List(&CONFIG_ID)), ("digest", Text(40)), ("force skiplock", Flag)];
const HALT: Table = &[("keepActive skiplock", Flag), ("timeout", COUNT)];
const MIGRATION: Table = &[
    ("migration_network targetstorage", Any),
    ("migration_type", OneOf("secure|insecure")),
    ("with-conntrack-state@9", Flag),
];
const POOL_UPDATE: Table =
    &[("allow-move delete", Flag), ("comment", Any), ("storage", List(&STORAGE)), ("vms", List(&VMID))];
const POOL_MEMBERS: Table = &[("type", OneOf("qemu|lxc|storage"))];
#[rustfmt::skip]
const NEW_FILE: Table = &[
    ("content!", OneOf("iso|vztmpl|import")), ("filename!", Text(255)),
    ("checksum", Any), ("checksum-algorithm", OneOf("md5|sha1|sha224|sha256|sha384|sha512")),
];

const HA_UPDATE: Table = &[("delete", List(&CONFIG_ID)), ("digest", Text(64))];
const HA_NODES: Rule = List(&Pattern(r"[a-zA-Z0-9]([a-zA-Z0-9-]*[a-zA-Z0-9])?(:\d+)?"));
const HA_RULE_TYPE: Rule = OneOf("node-affinity|resource-affinity");
const HA_MEMBERS: Rule = List(&Pattern(r"vm:\d+"));
const HA_GROUP: Table = &[("comment", Text(4096)), ("nofailback restricted", Flag)];
const HA_RESOURCE: Table = &[
    ("comment", Text(4096)),
    ("failback@9", Flag),
    ("group", CONFIG_ID),
    ("max_relocate max_restart", COUNT),
    ("state", OneOf("started|stopped|enabled|disabled|ignored")),
];
const HA_RULE: Table = &[
    ("type!", HA_RULE_TYPE),
    ("affinity", OneOf("positive|negative")),
    ("comment", Text(4096)),
    ("disable strict", Flag),
    ("nodes", HA_NODES),
];

#[rustfmt::skip]
pub(super) const ROUTES: &[Route] = &[
    route("GET /version", Proxy, "", &[], nodes::version),
    route("GET /access/ticket", Proxy, "", &[], |_| Ok(serde_json::Value::Null)),
    route("POST /access/ticket", Daemon, "", &[&[
        ("username!", Text(64)), ("password! otp path privs realm tfa-challenge", Any), ("new-format", Flag)]], cluster::ticket),
    route("GET /access/permissions", Proxy, "", &[&[("path userid", Any)]], cluster::permissions),
    route("GET /cluster/resources", Proxy, "", &[&[("type", OneOf("vm|storage|node|sdn"))]], cluster::resources),
    route("GET /cluster/status", Daemon, "/ Sys.Audit", &[], cluster::status),
    route("GET /cluster/nextid", Proxy, "", &[&[("vmid", VMID)]], cluster::next_id),
    route("GET /cluster/options", Proxy, "", &[], cluster::options),
    route("GET /cluster/replication", Proxy, "", &[], cluster::replication),
    route("GET /cluster/mapping/pci", Proxy, "", &[&[("check-node", NODE)]], mappings::pci),
    route("GET /cluster/mapping/usb", Proxy, "", &[&[("check-node", NODE)]], mappings::usb),
    route("GET /cluster/tasks", Proxy, "", &[], tasks::recent),
    route("GET /pools", Proxy, "", &[POOL_MEMBERS, &[("poolid", POOL)]], pools::list),
    route("PUT /pools", Daemon, "/pool/{poolid} Pool.Allocate", &[POOL_UPDATE, &[("poolid!", POOL)]], pools::update),
    route("GET /pools/{poolid}", Proxy, "/pool/{poolid} Pool.Audit", &[POOL_MEMBERS], pools::read),
    route("PUT /pools/{poolid}", Daemon, "/pool/{poolid} Pool.Allocate", &[POOL_UPDATE], pools::update),
    route("GET /storage", Proxy, "", &[&[
        ("type", OneOf("btrfs|cephfs|cifs|dir|esxi|iscsi|iscsidirect|lvm|lvmthin|nfs|pbs|rbd|zfs|zfspool"))]], storage::definitions),
    route("GET /storage/{storage}", Proxy, "/storage/{storage} Datastore.Allocate", &[], storage::definition),
    route("GET /nodes", Proxy, "", &[], nodes::list),
    route("GET {node}/status", Proxy, "/nodes/{node} Sys.Audit", &[], nodes::status),
    route("GET {node}/dns", Proxy, "/nodes/{node} Sys.Audit", &[], nodes::dns),
    route("GET {node}/version", Proxy, "", &[], nodes::version),
    route("GET {node}/network", Proxy, "", &[&[("type", OneOf(
        "bridge|bond|eth|alias|vlan|OVSBridge|OVSBond|OVSPort|OVSIntPort|vnet|any_bridge|any_local_bridge|fabric|include_sdn"))]], nodes::network),
    route("GET {node}/query-url-metadata", Proxy, "", &[&[("url!", URL), ("verify-certificates", Flag)]], download::metadata),
    route("GET {node}/tasks", Proxy, "", &[&[
        ("errors", Flag), ("limit start since until", COUNT), ("source", OneOf("archive|active|all")), ("vmid", VMID),
        ("statusfilter", List(&Pattern("(?i)ok|error|warning|unknown"))), ("typefilter userfilter", Any)]], tasks::list),
    route("GET {node}/tasks/{upid}/status", Daemon, "", &[], tasks::status),
    route("GET {node}/tasks/{upid}/log", Daemon, "", &[&[("limit start", COUNT), ("download", Flag)]], tasks::log),
    route("DELETE {node}/tasks/{upid}", Daemon, "", &[], tasks::stop),
    route("GET {node}/storage", Daemon, "", &[&[
        ("content", List(&CONTENT)), ("enabled format", Flag), ("storage", STORAGE), ("target", NODE)]], storage::list),
    route("GET {node}/storage/{storage}/status", Daemon, READ_STORAGE, &[], storage::status),
    route("GET {node}/storage/{storage}/content", Daemon, READ_STORAGE, &[&[("content", CONTENT), ("vmid", VMID)]], storage::content),
    route("GET {node}/storage/{storage}/content/{volume}", Daemon, "", &[], storage::volume),
    route("DELETE {node}/storage/{storage}/content/{volume}", Fork, "", &[&[("delay", Int(1, 30))]], storage::delete),
    route("POST {node}/storage/{storage}/upload", Upload, ADD_FILE, &[NEW_FILE], upload::upload),
    route("POST {node}/storage/{storage}/download-url", Fork, ADD_FILE, &[NEW_FILE, &[
        ("url!", URL), ("compression", Any), ("verify-certificates", Flag)]], download::download),
    route("GET {node}/qemu", Daemon, "", &[&[("full", Flag)]], listing::list),
    route("POST {node}/qemu", Fork, "", &[OPTIONS, &[
        ("vmid!", VMID), ("pool", POOL), ("storage import-working-storage", STORAGE), ("bwlimit", COUNT), ("archive", Text(255)),
        ("start force unique live-restore ha-managed@9", Flag)]], create::create),
    route("DELETE {vmid}", Fork, "/vms/{vmid} VM.Allocate", &[&[("destroy-unreferenced-disks purge skiplock", Flag)]], lifecycle::destroy),
    route("GET {vmid}/config", Proxy, AUDIT, &[&[("current", Flag), ("snapshot", CONFIG_ID)]], listing::config),
    route("GET {vmid}/pending", Proxy, AUDIT, &[], listing::pending),
    route("PUT {vmid}/config", Daemon, CONFIGURE, &[OPTIONS, UPDATE], config::put),
    route("POST {vmid}/config", Fork, CONFIGURE, &[OPTIONS, UPDATE, &[
        ("background_delay", Int(1, 30)), ("import-working-storage", STORAGE)]], config::post),
    route("PUT {vmid}/unlink", Daemon, "/vms/{vmid} VM.Config.Disk", &[&[("idlist!", List(&CONFIG_ID)), ("force", Flag)]], config::unlink),
    route("GET {vmid}/cloudinit/dump", Proxy, AUDIT, &[&[("type!", OneOf("user|network|meta"))]], listing::cloudinit_dump),
    route("PUT {vmid}/cloudinit", Daemon, "/vms/{vmid} VM.Config.Cloudinit", &[], lifecycle::regenerate_cloudinit),
    route("PUT {vmid}/resize", Fork, "/vms/{vmid} VM.Config.Disk", &[&[
        ("disk!", DISK_SLOT), ("size!", Pattern(r"\+?\d+(\.\d+)?[KMGT]?")), ("digest", Text(40)), ("skiplock", Flag)]], lifecycle::resize),
    route("POST {vmid}/template", Fork, "/vms/{vmid} VM.Allocate", &[&[("disk", DISK_SLOT)]], lifecycle::template),
    route("POST {vmid}/clone", Fork, "/vms/{vmid} VM.Clone", &[&[
        ("newid!", VMID), ("name", DNS_NAME), ("description", Any), ("full", Flag), ("format", OneOf("raw|qcow2|vmdk")), ("pool", POOL),
        ("storage", STORAGE), ("target", NODE), ("snapname", CONFIG_ID), ("bwlimit", COUNT)]], clone::clone),
    route("GET {vmid}/migrate", Daemon, "/vms/{vmid} VM.Migrate", &[&[("target", NODE)]], migrate::precondition::read),
    route("POST {vmid}/migrate", Fork, "/vms/{vmid} VM.Migrate", &[MIGRATION, &[
        ("target!", NODE), ("force online with-local-disks", Flag), ("bwlimit", COUNT)]], migrate::migrate),
    route("GET {vmid}/status/current", Daemon, AUDIT, &[], listing::status),
    route("GET {vmid}/agent/network-get-interfaces", Daemon, "", &[], listing::agent_interfaces),
    route("POST {vmid}/status/start", Fork, POWER, &[MIGRATION, &[
        ("skiplock", Flag), ("timeout", COUNT), ("force-cpu machine migratedfrom stateuri nets-host-mtu", Any)]], power::start),
    route("POST {vmid}/status/stop", Fork, POWER, &[HALT, &[("overrule-shutdown", Flag), ("migratedfrom", NODE)]], power::stop),
    route("POST {vmid}/status/shutdown", Fork, POWER, &[HALT, &[("forceStop", Flag)]], power::shutdown),
    route("POST {vmid}/status/reboot", Fork, POWER, &[&[("timeout", COUNT)]], power::reboot),
    route("POST {vmid}/move_disk", Fork, "/vms/{vmid} VM.Config.Disk", &[&[
        ("disk! target-disk", DISK_OR_UNUSED_SLOT), ("storage", STORAGE), ("format", OneOf("raw|qcow2|vmdk")), ("delete", Flag),
        ("digest target-digest", Text(40)), ("bwlimit", COUNT), ("target-vmid", VMID)]], move_disk::move_disk),
    route("GET {vmid}/snapshot", Daemon, AUDIT, &[], snapshots::list),
    route("POST {vmid}/snapshot", Fork, SNAPSHOTS, &[&[("snapname!", SNAPSHOT), ("description", Any), ("vmstate", Flag)]], snapshots::create),
    route("DELETE {vmid}/snapshot/{snapname}", Fork, SNAPSHOTS, &[&[("force", Flag)]], snapshots::delete),
    route("GET {vmid}/snapshot/{snapname}/config", Proxy, "/vms/{vmid} VM.Snapshot|VM.Snapshot.Rollback|VM.Audit", &[], snapshots::config),
    route("PUT {vmid}/snapshot/{snapname}/config", Daemon, SNAPSHOTS, &[&[("description", Any)]], snapshots::describe),
    route("POST {vmid}/snapshot/{snapname}/rollback", Fork, "/vms/{vmid} VM.Snapshot|VM.Snapshot.Rollback", &[&[("start", Flag)]], rollback::rollback),
    route("GET /cluster/ha/resources", Proxy, READ_HA, &[&[("type", OneOf("ct|vm"))]], resources::list),
    route("POST /cluster/ha/resources", Daemon, WRITE_HA, &[HA_RESOURCE, &[("sid!", Any), ("type", OneOf("ct|vm"))]], resources::create),
    route("GET /cluster/ha/resources/{sid}", Proxy, READ_HA, &[], resources::read),
    route("PUT /cluster/ha/resources/{sid}", Daemon, WRITE_HA, &[HA_RESOURCE, HA_UPDATE], resources::update),
    route("DELETE /cluster/ha/resources/{sid}", Daemon, WRITE_HA, &[&[("purge@9", Flag)]], resources::delete),
    route("GET /cluster/ha/groups", Proxy, READ_HA, &[], groups::list),
    route("POST /cluster/ha/groups", Daemon, WRITE_HA, &[HA_GROUP, &[("group!", CONFIG_ID), ("nodes!", HA_NODES), ("type", OneOf("group"))]], groups::create),
    route("GET /cluster/ha/groups/{group}", Proxy, READ_HA, &[], groups::read),
    route("PUT /cluster/ha/groups/{group}", Daemon, WRITE_HA, &[HA_GROUP, HA_UPDATE, &[("nodes", HA_NODES)]], groups::update),
    route("DELETE /cluster/ha/groups/{group}", Daemon, WRITE_HA, &[], groups::delete),
    route("GET /cluster/ha/rules", Proxy, READ_HA, &[&[("type", HA_RULE_TYPE), ("resource", Any)]], rules::list),
    route("POST /cluster/ha/rules", Daemon, WRITE_HA, &[HA_RULE, &[("rule!", CONFIG_ID), ("resources!", HA_MEMBERS)]], rules::create),
    route("GET /cluster/ha/rules/{rule}", Proxy, READ_HA, &[], rules::read),
    route("PUT /cluster/ha/rules/{rule}", Daemon, WRITE_HA, &[HA_RULE, HA_UPDATE, &[("resources", HA_MEMBERS)]], rules::update),
    route("DELETE /cluster/ha/rules/{rule}", Daemon, WRITE_HA, &[], rules::delete),
];
