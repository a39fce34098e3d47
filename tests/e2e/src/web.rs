//! A loopback web server for images and checksum files.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

/// A file with a qcow2 header, for a disk of `gib`. `filling` makes it differ from others.
pub fn qcow2(gib: u64, filling: u8) -> Vec<u8> {
    let mut bytes = vec![filling; 4096];
    bytes[..32].fill(0);
    bytes[..8].copy_from_slice(b"QFI\xfb\0\0\0\x03");
    bytes[24..32].copy_from_slice(&(gib << 30).to_be_bytes());
    bytes
}

#[derive(Clone)]
pub struct Web {
    port: u16,
    files: Arc<Mutex<HashMap<String, Vec<u8>>>>,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Web {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let web = Self { port: listener.local_addr().unwrap().port(), files: Arc::default(), heads: Arc::default() };
        let server = web.clone();
        std::thread::spawn(move || listener.incoming().flatten().for_each(|stream| server.answer(stream)));
        web
    }

    pub fn url(&self, name: &str) -> String {
        format!("http://127.0.0.1:{}/{name}", self.port)
    }

    /// Gives the file's URL.
    pub fn serve(&self, name: &str, bytes: impl Into<Vec<u8>>) -> String {
        self.files.lock().unwrap().insert(format!("/{name}"), bytes.into());
        self.url(name)
    }

    /// The request line and headers of every request so far.
    pub fn heads(&self) -> Vec<String> {
        self.heads.lock().unwrap().clone()
    }

    fn answer(&self, mut stream: TcpStream) {
        let lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
        let file = self.files.lock().unwrap().get(head.split(' ').nth(1).unwrap_or_default()).cloned();
        self.heads.lock().unwrap().push(head);
        let (status, body) = file.map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
        let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
        // A client that was killed has hung up.
        let _ = stream.write_all(&[head.as_bytes(), &body].concat());
    }
}
