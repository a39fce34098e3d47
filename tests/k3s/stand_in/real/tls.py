"""Certificates, kubeconfigs and HTTPS. One CA signs everything, where k3s has five."""

import base64
import functools
import http.client
import json
import re
import ssl
from typing import Any

from ..common import DATA, SERVER, Fatal, read, write
from .children import run

CA = f"{DATA}/agent/server-ca.crt"
SERVICE_KEY = f"{SERVER}/tls/service.key"
# Each of these holds a key and its certificate. They are kept out of server/tls, all of which the servers share.
SERVING = f"{SERVER}/own/serving.pem"
ADMIN = f"{SERVER}/own/admin.pem"
KUBELET = f"{DATA}/agent/kubelet.pem"

SIGNER = f"{SERVER}/tls/server-ca"
NEW = "openssl req -config /dev/null -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -keyout -".split()


class Refused(Fatal):
    def __init__(self, status: int, body: str) -> None:
        super().__init__(f"{status} {body.strip()}")
        self.status = status


def split(pem: str) -> tuple[str, str]:
    key, start, rest = pem.partition("-----BEGIN CERTIFICATE")
    return key, start + rest


def make_ca() -> None:
    uses = ["-addext", "basicConstraints=critical,CA:TRUE", "-addext", "keyUsage=critical,digitalSignature,keyCertSign"]
    key, certificate = split(run(*NEW, "-days", "3650", "-subj", "/CN=k3s-server-ca", *uses))
    write(SERVICE_KEY, run(*"openssl ecparam -name prime256v1 -genkey -noout".split()))
    write(f"{SIGNER}.key", key)
    write(f"{SIGNER}.crt", certificate, 0o644)


def issue(subject: str, *hosts: str) -> str:
    names = ",".join(f"{'IP' if re.fullmatch(r'[0-9.]+|.*:.*', host) else 'DNS'}:{host}" for host in hosts)
    uses = ["-addext", "extendedKeyUsage=serverAuth,clientAuth"] + ["-addext", f"subjectAltName={names}"] * bool(hosts)
    return run(*NEW, "-days", "365", "-subj", subject, "-CA", f"{SIGNER}.crt", "-CAkey", f"{SIGNER}.key", *uses)


def kubeconfig(port: int, pem: str) -> str:
    ca, key, certificate = (base64.b64encode(text.encode()).decode() for text in (read(CA), *split(read(pem))))
    return f"""apiVersion: v1
clusters:
- cluster:
    certificate-authority-data: {ca}
    server: https://127.0.0.1:{port}
  name: default
contexts:
- context:
    cluster: default
    user: default
  name: default
current-context: default
kind: Config
users:
- name: default
  user:
    client-certificate-data: {certificate}
    client-key-data: {key}
"""


@functools.cache
def client(ca: str, pem: str = "") -> ssl.SSLContext:
    """Trusts the CA whose text is `ca`, or anybody if that is empty."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if ca:
        context.load_verify_locations(cadata=ca)
    else:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if pem:
        context.load_cert_chain(pem)
    return context


def call(context: ssl.SSLContext, address: str, method: str, path: str, body: object = None, timeout: int = 20) -> Any:
    kind = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
    connection = http.client.HTTPSConnection(address, context=context, timeout=timeout)
    try:
        connection.request(method, path, None if body is None else json.dumps(body), {"Content-Type": kind})
        response = connection.getresponse()
        text = response.read().decode()
    except (OSError, http.client.HTTPException) as error:
        raise Fatal(f"https://{address}{path}: {error}") from None
    finally:
        connection.close()
    if response.status >= 300:
        raise Refused(response.status, text)
    return json.loads(text) if "json" in response.getheader("Content-Type", "") else text


def api(method: str, path: str, body: object = None) -> Any:
    """Asks this server's own API, as the administrator."""
    return call(client(read(CA), ADMIN), "127.0.0.1:6443", method, path, body)
