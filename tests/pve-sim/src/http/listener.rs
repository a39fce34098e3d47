//! A node's port, which can be closed and opened again.

use super::tls::Certificate;
use crate::locks::hold;
use crate::world::World;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::{AbortHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

const BACKLOG: u32 = 1024;

/// Where one node serves the API.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub node: String,
    /// `https://127.0.0.1:PORT/`.
    pub url: String,
    pub port: u16,
    /// The SHA-256 of the node's certificate, as `AB:CD:…`.
    pub fingerprint: String,
}

pub(crate) struct Listener {
    pub endpoint: Endpoint,
    acceptor: TlsAcceptor,
    runtime: tokio::runtime::Handle,
    /// Bound but never listening, so that no other process is given the port while it is closed.
    _reservation: TcpSocket,
    serving: Mutex<Option<Serving>>,
}

struct Serving {
    task: AbortHandle,
    /// Nothing is sent on it. It disconnects once the port and every connection are closed.
    ended: mpsc::Receiver<()>,
}

/// The fields are dropped in this order, so the port closes before anyone is told.
struct Port {
    socket: TcpListener,
    alive: mpsc::Sender<()>,
}

fn bind(port: u16) -> std::io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(SocketAddr::from((Ipv4Addr::LOCALHOST, port)))?;
    Ok(socket)
}

impl Listener {
    /// Takes a free port of 127.0.0.1, which stays closed for now.
    pub fn new(node: &str, certificate: Certificate, runtime: tokio::runtime::Handle) -> std::io::Result<Self> {
        let reservation = bind(0)?;
        let port = reservation.local_addr()?.port();
        let Certificate { fingerprint, acceptor } = certificate;
        let endpoint = Endpoint { node: node.into(), url: format!("https://127.0.0.1:{port}/"), port, fingerprint };
        Ok(Self { endpoint, acceptor, runtime, _reservation: reservation, serving: Mutex::default() })
    }

    pub fn open(&self, world: &Arc<World>) -> std::io::Result<()> {
        let mut serving = hold(&self.serving);
        if serving.is_none() {
            let _context = self.runtime.enter();
            let (alive, ended) = mpsc::channel();
            let port = Port { socket: bind(self.endpoint.port)?.listen(BACKLOG)?, alive };
            let task = tokio::spawn(serve(world.clone(), self.endpoint.node.clone(), port, self.acceptor.clone()));
            *serving = Some(Serving { task: task.abort_handle(), ended });
        }
        Ok(())
    }

    /// Returns once new connections are refused and the open ones are dropped.
    pub fn close(&self) {
        if let Some(Serving { task, ended }) = hold(&self.serving).take() {
            task.abort();
            ended.iter().for_each(drop);
        }
    }
}

async fn serve(world: Arc<World>, node: String, port: Port, acceptor: TlsAcceptor) {
    // Dropping the set ends every connection in it.
    let mut connections = JoinSet::new();
    loop {
        let Ok((stream, _)) = port.socket.accept().await else {
            super::pause(Duration::from_millis(10)).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        let mut outage = world.proxy_down_until.subscribe();
        if *outage.borrow_and_update() > Instant::now() {
            continue;
        }
        let connection = super::connection(world.clone(), node.clone(), stream, acceptor.clone());
        let alive = port.alive.clone();
        connections.spawn(async move {
            let _alive = alive;
            tokio::select! {
                _ = connection => {}
                _ = outage.changed() => {}
            }
        });
    }
}
