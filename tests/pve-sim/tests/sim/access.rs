//! Logins, privileges, pools and tag policy.

use crate::client::*;
use pve_sim::{Bridge, BridgeKind, Grant, Sim, TagAccess, TagPolicy, Version};

#[test]
fn the_default_token_has_the_least_privileges() {
    let sim = start();
    Client::new(&sim).expect(
        r#"GET /cluster/status => 403 Permission check failed (/, Sys.Audit)
        GET /cluster/resources type=storage => 200 []
        GET /pools => 200 []
        GET /access/permissions path=/nodes/pve1 => 200 {"/nodes/pve1":{"Sys.AccessNetwork":1}}
        GET /access/permissions => 200 {"/nodes/proxmox"…"/vms":{"VM.Allocate":1
        PUT ~/qemu/9000/config startup=order=1 => 403 Permission check failed (/, Sys.Modify)
        PUT ~/qemu/9000/config net1=virtio,bridge=vmbr7 => 403 Permission check failed (/sdn/zones/localnetwork/vmbr7, SDN.Use)"#,
    );
    Client::with_token(&sim, &sim.add_token(vec![Grant::administrator()])).expect(
        "PUT ~/qemu/9000/config startup=order=1 => 200
        PUT ~/qemu/9000/config affinity=0-3 => 500 only root can set 'affinity' config
        PUT ~/qemu/9000/config hostpci0=01:00 => 500 only root can set 'hostpci0'
        PUT ~/qemu/9000/config delete=lock => 500 only root can set 'lock'
        DELETE ~/qemu/9000 skiplock=1 => 400 …Only root may use this option.",
    );
}

#[test]
fn asking_for_the_login_page_needs_no_login() {
    Client::with_token(&start(), "nobody@pve!none=wrong").expect(
        "GET /access/ticket => 200
        GET /version => 401",
    );
}

#[test]
fn narrow_tokens() {
    let sim = start();
    Client::with_token(&sim, &sim.add_token(vec![])).expect(
        "GET /cluster/resources type=vm => 200 []
        GET ~/qemu => 200 []
        GET ~/storage => 200 []
        GET ~/network type=any_bridge => 200 []
        GET /cluster/nextid vmid=9000 => 400
        GET ~/qemu/9000/config => 403 Permission check failed (/vms/9000, VM.Audit)
        GET ~/query-url-metadata url=http://localhost/ => 403 Permission check failed null",
    );
    let acl = vec![Grant::new("/vms", &["VM.Audit"]), Grant::new("/vms/9000", &["VM.Config.CPU"])];
    Client::with_token(&sim, &sim.add_token(acl)).expect(
        "GET ~/qemu/9000/config => 403
        PUT ~/qemu/9000/config cores=3 => 200
        PUT ~/qemu/9000/config memory=512 => 403 Permission check failed (/vms/9000, VM.Config.Memory)",
    );
    let acl = vec![Grant { propagate: false, ..Grant::new("/vms", &["VM.Audit"]) }];
    Client::with_token(&sim, &sim.add_token(acl)).expect("GET ~/qemu => 200 []");
}

#[test]
fn pools() {
    for version in VERSIONS {
        let sim = Sim::start(options(version));
        let acl =
            vec![Grant::new("/pool", &["VM.Allocate", "VM.Audit", "VM.Config.Options", "Pool.Allocate", "Pool.Audit"])];
        let with_tags =
            if version == Version::V9 { "task unable to create VM 101 - Permission check failed" } else { "task OK" };
        Client::with_token(&sim, &sim.add_token(acl)).expect(&format!(
            r#"POST ~/qemu vmid=100 => 403
            POST ~/qemu vmid=100 pool=a name=x => task OK
            POST ~/qemu vmid=101 pool=a tags=x => {with_tags}
            PUT /pools poolid=a vms=100 => 500 update pools failed: VM 100 is already a pool member
            PUT /pools poolid=b vms=100 => 500 …'allow-move' is not set
            PUT /pools poolid=b vms=100 allow-move=1 => 200
            GET /pools poolid=b => 200 …"vmid":100
            GET /cluster/resources type=vm => 200 …"pool":"b""#
        ));
        assert_eq!(Client::new(&sim).data("GET /cluster/resources type=vm")[0].get("pool"), None);
    }
}

#[test]
fn tickets_need_a_csrf_token_to_write_and_expire() {
    let sim = start();
    sim.add_user("ops@pve", "secret", sim.least_privileges());
    let mut client = Client::new(&sim);
    client.expect("POST /access/ticket username=ops@pve password=wrong => 401");
    let login = client.data("POST /access/ticket username=ops@pve password=secret");
    client.auth = format!("Cookie: PVEAuthCookie={}\r\n", login["ticket"].as_str().unwrap());
    client.expect("GET /version => 200 \n PUT ~/qemu/9000/config cores=1 => 401");
    client.auth += &format!("CSRFPreventionToken: {}\r\n", login["CSRFPreventionToken"].as_str().unwrap());
    client.expect("PUT ~/qemu/9000/config cipassword=secret => 200");
    sim.expire_tickets();
    client.expect("GET /version => 401");
    assert!(!format!("{:?}{:?}", sim.requests(), sim.snapshot()).contains("secret"));
}

#[test]
fn tag_policy() {
    let sim = start();
    let client = Client::new(&sim);
    sim.set_tag_policy(TagPolicy {
        case_sensitive: true,
        keep_order: true,
        registered: vec!["vip".into()],
        ..TagPolicy::default()
    });
    client.expect(
        r#"PUT ~/qemu/9000/config tags=z;Prod => 200
        GET ~/qemu/9000/config => 200 …"tags":"z;Prod"
        PUT ~/qemu/9000/config tags=vip => 403 …Sys.Modify for modifying tag 'vip'"#,
    );
    sim.set_tag_policy(TagPolicy { user_allow: TagAccess::List, allow_list: vec!["a".into()], ..TagPolicy::default() });
    client.expect(
        r#"GET /cluster/options => 200 {"allowed-tags":["a"]}
        PUT ~/qemu/9000/config tags=a => 403 …tag 'Prod'
        PUT ~/qemu/9000/config tags=z;Prod;a => 200"#,
    );
}

#[test]
fn vnets_are_listed_only_on_request() {
    let mut options = options(Version::V9);
    options.cluster.nodes[0].bridges =
        vec![Bridge::new("ovs0", BridgeKind::Ovs), Bridge::new("lan1", BridgeKind::Vnet { zone: "z".into() })];
    let sim = Sim::start(options);
    let names = |call| {
        Client::new(&sim).data(call).as_array().unwrap().iter().map(|row| row["iface"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(names("GET ~/network type=any_bridge"), ["ovs0", "lan1"]);
    assert_eq!(names("GET ~/network"), ["ovs0", "eno1"]);
}
