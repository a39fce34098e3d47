#!/usr/bin/env python3
"""serve.py DIR ADDRESS PORT LOGIN: serves what build-mirrors laid out, as unreliably as the internet does.

Each client's first try at a Node.js archive is refused, and its first Go archive is corrupt. /private asks for LOGIN
(user:password), and /tampered is /go with archives that never match their checksums.
"""

import base64
import hashlib
import json
import os
import sys
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

folder, address, port, login = sys.argv[1:]
tried: set[tuple[str, str]] = set()


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        archive = path.endswith(".tar.gz")
        first_try = (self.client_address[0], path) not in tried
        tried.add((self.client_address[0], path))
        if path.startswith("/private/") and not self.has_logged_in():
            self.answer(b"", HTTPStatus.UNAUTHORIZED)
        elif path in ("/go/", "/tampered/"):
            self.answer_json([{"files": [go_release(file) for file in Path("go").iterdir()]}])
        elif path.endswith(".sha256"):
            self.answer(b"<!DOCTYPE html>\n<title>No such file, though the status says 200</title>\n")
        elif archive and (path.startswith("/tampered/") or (path.startswith("/go/") and first_try)):
            self.answer(b"not the archive")
        elif archive and first_try:
            self.answer(b"", HTTPStatus.SERVICE_UNAVAILABLE)
        elif path == "/npm/stand-in-heading":
            name, tarball = "stand-in-heading", f"http://{self.headers['Host']}{path}.tgz"
            release = {"name": name, "version": "1.0.0", "dist": {"tarball": tarball}}
            self.answer_json({"name": name, "versions": {"1.0.0": release}})
        else:
            super().do_GET()

    def has_logged_in(self) -> bool:
        return self.headers["Authorization"] == "Basic " + base64.b64encode(login.encode()).decode()

    def answer_json(self, value: object) -> None:
        self.answer(json.dumps(value).encode())

    def answer(self, body: bytes, status: HTTPStatus = HTTPStatus.OK) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if status == HTTPStatus.UNAUTHORIZED:
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
        self.end_headers()
        self.wfile.write(body)


def go_release(file: Path) -> dict[str, str]:
    return {"filename": file.name, "sha256": hashlib.sha256(file.read_bytes()).hexdigest()}


os.chdir(folder)
ThreadingHTTPServer((address, int(port)), Handler).serve_forever()
