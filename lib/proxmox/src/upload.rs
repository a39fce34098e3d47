//! Puts a file on a storage.

use std::io::{self, Read};
use std::pin::Pin;
use std::task::{Context, Poll};

use hyper::body::{Body, Bytes, Frame};
use pvepipe_record::{Code, Failure};
use reqwest::blocking::{self, Response};
use reqwest::header::HeaderMap;
use reqwest::multipart;

use crate::client::guarded_client;
use crate::{Api, Method, Outcome, Result, Retry, segment};

const CHUNK: usize = 64 << 10;

type Reader = Box<dyn Read + Send + Sync>;

pub struct Upload<'a> {
    pub content: &'a str,
    pub file_name: &'a str,
    pub source: Source<'a>,
}

#[derive(Clone, Copy)]
pub enum Source<'a> {
    Bytes(&'a [u8]),
    /// `open` gives the bytes from the start, once for each attempt.
    Stream {
        size: u64,
        open: &'a dyn Fn() -> io::Result<Reader>,
    },
}

impl Source<'_> {
    pub fn size(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Stream { size, .. } => *size,
        }
    }
}

impl Api {
    /// Waits until the file is in place. It overwrites silently: use each name once.
    pub fn upload(&self, node: &str, storage: &str, upload: &Upload) -> Result<Outcome> {
        let path = format!("/nodes/{}/storage/{}/upload", segment(node), segment(storage));
        let shown = [("content".into(), upload.content.into()), ("filename".into(), upload.file_name.into())].into();
        // Proxmox's parser needs the file last, and a length.
        let upid: String = self.exchange(&Method::POST, &path, &shown, &|url, login| match upload.source {
            Source::Bytes(bytes) => {
                let file = blocking::multipart::Part::bytes(bytes.to_vec()).file_name(upload.file_name.to_owned());
                let form = blocking::multipart::Form::new().text("content", upload.content.to_owned());
                let request = self.http.post(url).headers(login).multipart(form.part("filename", file));
                Ok(request.timeout(self.limits.task).send())
            }
            Source::Stream { size, open } => {
                let failed =
                    |error| Failure::new(Code::ImageFailed, format!("cannot send {}: {error}", upload.file_name));
                let file =
                    multipart::Part::stream_with_length(reqwest::Body::wrap(Chunks(open().map_err(failed)?)), size);
                let form = multipart::Form::new().text("content", upload.content.to_owned());
                let form = form.part("filename", file.file_name(upload.file_name.to_owned()));
                Ok(self.post_on_this_thread(url, login, form).map_err(failed)?)
            }
        })?;
        // The task runs on the node that took the upload. If that has gone, the file may or may not be in place.
        self.wait(&upid)
            .map_err(|error| if error.failure.code == Code::NodeOffline { error.retry(Retry::Lost) } else { error })
    }

    /// The blocking client hands a body to its own thread 8 KiB at a time, which takes three times as long.
    fn post_on_this_thread(
        &self,
        url: &str,
        login: HeaderMap,
        form: multipart::Form,
    ) -> io::Result<reqwest::Result<Response>> {
        let client = guarded_client(&self.verifier).map_err(io::Error::other)?.timeout(self.limits.task);
        let post = async {
            let mut response = client.build()?.post(url).headers(login).multipart(form).send().await?;
            let mut whole = http::Response::new(Vec::new());
            *whole.status_mut() = response.status();
            std::mem::swap(whole.headers_mut(), response.headers_mut());
            std::mem::swap(whole.extensions_mut(), response.extensions_mut());
            // The answer is a task's id or an error, so whatever is longer is cut off.
            while whole.body().len() < CHUNK
                && let Some(bytes) = response.chunk().await?
            {
                whole.body_mut().extend(bytes);
            }
            Ok(whole.into())
        };
        Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(post))
    }
}

struct Chunks(Reader);

impl Body for Chunks {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let mut chunk = vec![0; CHUNK];
        Poll::Ready(match self.0.read(&mut chunk) {
            Ok(0) => None,
            read => Some(read.map(|length| Frame::data(Bytes::from(chunk).slice(..length)))),
        })
    }
}
