//! Uploads and downloads.

use crate::client::*;
use pve_sim::{Content, Effect, Fault, GIB, Sim};
use std::io::{BufRead, BufReader, ErrorKind, Write};

const ABC_MD5: &str = "900150983cd24fb0d6963f7d28e17f72";

/// A part whose name has a dot is the file.
fn post(sim: &Sim, parts: &[(&str, &[u8])]) -> Reply {
    let mut body = Vec::new();
    for (name, value) in parts {
        let name = if name.contains('.') { format!("filename\"; filename=\"{name}") } else { name.to_string() };
        body.extend(
            [format!("--B0\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n").as_bytes(), value, b"\r\n"]
                .concat(),
        );
    }
    body.extend(b"--B0--\r\n");
    Client::new(sim).raw(
        "POST /nodes/pve2/storage/local/upload",
        "Content-Type: multipart/form-data; boundary=B0\r\n",
        &body,
    )
}

#[test]
fn uploads() {
    let sim = start();
    let expect = |parts: &[(&str, &[u8])], wanted| {
        assert_like(parts[parts.len() - 1].0, &Client::new(&sim).outcome(post(&sim, parts)), wanted)
    };
    expect(&[("content", b"snippets"), ("a.yaml", b"")], "400 …content");
    expect(&[("content", b"import"), ("a.img", b"")], "400 …wrong extension");
    expect(&[("content", b"import"), ("a.qcow2", b"text")], "task …not in qcow2 format");
    expect(&[("a.iso", b"abc"), ("content", b"iso")], "400 …content…missing");
    expect(
        &[("content", b"iso"), ("checksum", b"00"), ("checksum-algorithm", b"md5"), ("a.iso", b"abc")],
        "400 …missing property required by 'checksum-algorithm'",
    );
    expect(
        &[("content", b"iso"), ("checksum-algorithm", b"md5"), ("checksum", b"00"), ("a.iso", b"abc")],
        "task checksum mismatch",
    );
    assert_eq!(sim.snapshot().files, []);

    expect(
        &[("content", b"iso"), ("checksum-algorithm", b"md5"), ("checksum", ABC_MD5.as_bytes()), ("a b+.iso", b"abc")],
        "task OK",
    );
    expect(&[("content", b"iso"), ("a_b_.iso", b"new"), ("late", b"field")], "task OK");
    let files = sim.snapshot().files;
    assert_eq!((files.len(), &*files[0].volid), (1, "local:iso/a_b_.iso"));
    assert_like("bytes", std::str::from_utf8(files[0].bytes.as_ref().unwrap()).unwrap(), "new\r\n--B0…field");
    assert_like(
        "UPID",
        sim.requests().iter().find_map(|request| request.task.as_ref()).unwrap(),
        "UPID:pve1:…:imgcopy::",
    );

    let large = [qcow2(9 * GIB), vec![7; 5 << 20]].concat();
    expect(&[("content", b"import"), ("large.raw", &large)], "task OK");
    let file = sim.snapshot().files.remove(0);
    assert_eq!((file.size, file.virtual_size, file.bytes), (large.len() as u64, Some(9 * GIB), None));
    assert_eq!(file.sha256, hex::encode(ring::digest::digest(&ring::digest::SHA256, &large)));
    Client::new(&sim)
        .expect("POST /nodes/pve2/qemu vmid=100 scsi0=local-lvm:0,import-from=local:import/large.raw => task OK");
    assert_eq!(sim.snapshot().disk(100, "scsi0").unwrap().content, Content::Garbage);
}

#[test]
fn an_upload_without_the_privilege_is_refused_on_its_headers() {
    let sim = start();
    let client = Client::with_token(&sim, &sim.add_token(vec![]));
    let (call, kind) = ("/nodes/pve1/storage/local/upload", "Content-Type: multipart/form-data; boundary=B0\r\n");
    let reply = client.raw(&format!("POST {call}"), kind, &[0; 400_000]);
    assert_eq!(reply.status, "403 Permission check failed (/storage/local, Datastore.AllocateTemplate)");
    assert_eq!(reply.body, b"");

    let part = "--B0\r\nContent-Disposition: form-data; name=\"filename\"; filename=\"a.iso\"\r\n\r\n";
    let head = format!("POST /api2/json{call} HTTP/1.1\r\nContent-Length: {GIB}\r\n{}{kind}\r\n{part}", client.auth);
    let mut stream = Connection::open(&sim).0.into_inner();
    stream.write_all(head.as_bytes()).unwrap();
    let megabyte = vec![0; 1 << 20];
    let error = (0..64).try_for_each(|_| stream.write_all(&megabyte)).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset), "{error}");
}

#[test]
fn an_upload_is_not_atomic() {
    let sim = start();
    sim.add_file("pve2", "local:iso/a.iso", b"the old file");
    sim.inject(Fault::on("POST", "*/upload", Effect::HangTask));
    let upid = post(&sim, &[("content", b"iso"), ("a.iso", b"12345678")]).json()["data"].take();
    sim.settle();
    Client::new(&sim).expect(&format!(
        "GET /nodes/pve2/storage/local/content => 200 …\"size\":4, \n DELETE ~/tasks/{} => 200",
        upid.as_str().unwrap()
    ));
    sim.settle();
    assert_eq!(sim.snapshot().files, []);
}

/// Serves `abc` at `/a.iso`, a redirect to it at `/moved`, and 404 elsewhere.
fn mirror() -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            let head: String =
                BufReader::new(&socket).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let status = match head.split(' ').nth(1) {
                Some("/a.iso") => "200 OK",
                Some("/moved") => "302 Found\r\nLocation: /a.iso",
                _ => "404 Not Found",
            };
            socket
                .write_all(format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: 3\r\n\r\nabc").as_bytes())
                .unwrap();
        }
    });
    url
}

#[test]
fn downloads() {
    let (sim, mirror) = (start(), mirror());
    let download = format!("POST ~/storage/local/download-url url={mirror}");
    Client::new(&sim).expect(&format!(
        r#"{download}/gone content=iso filename=a.iso => task download failed: exit code 8…ERROR 404: Not Found.
        {download}/a.iso content=import filename=a.qcow2 => task failed to verify file
        {download}/a.iso content=import filename=a.raw compression=gz => task decompression not supported for import
        {download}/a.iso content=iso filename=a.iso checksum-algorithm=md5 checksum=00 => task checksum mismatch
        GET ~/storage/local/content => 200 []
        {download}/moved content=iso filename=a.iso => task OK
        {download}/a.iso content=iso filename=a.iso => task refusing to override existing file
        {download}/gone content=iso filename=a.iso checksum-algorithm=md5 checksum={ABC_MD5} => task OK
        GET ~/query-url-metadata url={mirror}/a.iso => 200 {{"filename":"a.iso","size":3}}
        POST ~/storage/local/download-url url=https://images.invalid/a.img content=import filename=a.qcow2 => task OK
        GET ~/storage/local/content/local:import/a.qcow2 => 200 …"size":3221225472,"used":419430400"#
    ));
    sim.set_reaches_urls("pve1", false);
    Client::new(&sim).expect(&format!(
        "{download}/a.iso content=iso filename=b.iso => task download failed: wget: unable to resolve host address"
    ));
}
