//! pveproxy: connections, TLS and HTTP.

mod exchange;
mod listener;
mod multipart;
mod request;
mod tls;

pub use listener::Endpoint;
pub(crate) use listener::Listener;
pub(crate) use tls::Authority;

use crate::world::World;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

const TLS_HANDSHAKE: u8 = 0x16;

/// Even a sleep of nothing would wait for the timer's next tick.
async fn pause(time: Duration) {
    if !time.is_zero() {
        tokio::time::sleep(time).await;
    }
}

async fn connection(world: Arc<World>, node: String, stream: TcpStream, acceptor: TlsAcceptor) -> anyhow::Result<()> {
    let number = world.connections.fetch_add(1, Ordering::SeqCst) + 1;
    stream.set_nodelay(true)?;
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(world.options.idle_timeout).title_case_headers(true);
    let mut first = [0];
    stream.peek(&mut first).await?;
    if first[0] != TLS_HANDSHAKE {
        let location = format!("https://{}/", stream.local_addr()?);
        let redirect = service_fn(|_| async { exchange::Answer::redirect(&location).into_response() });
        return Ok(server.serve_connection(TokioIo::new(stream), redirect).await?);
    }
    // One round trip for TCP, and one for TLS 1.3.
    pause(world.options.rtt * 2).await;
    let stream = acceptor.accept(stream).await?;
    let service = service_fn(|request| exchange::respond(world.clone(), node.clone(), request, number));
    Ok(server.serve_connection(TokioIo::new(stream), service).await?)
}
