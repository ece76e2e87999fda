"""A private certificate authority, and a real proxy that ends TLS, on loopback."""

import socket
import subprocess
from contextlib import contextmanager

from .programs import need
from .waiting import until

HOST = "hub.test"  # the tests' Chromium finds it at 127.0.0.1

_CADDYFILE = """{{
    admin off
    auto_https off
    servers {{
        protocols h1 h2
    }}
}}
https://:{port} {{
    bind 127.0.0.1
    tls cert.pem key.pem
    reverse_proxy {upstream}
}}
"""


def certify(folder):
    """Makes ca.pem, and cert.pem for 127.0.0.1 and `HOST` with key.pem."""
    request = [need("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "1"]
    for arguments in (
        "-subj /CN=CA -keyout ca.key -out ca.pem -addext keyUsage=keyCertSign",
        "-subj /CN=hub -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key"
        f" -addext subjectAltName=IP:127.0.0.1,DNS:{HOST} -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run([*request, *arguments.split()], cwd=folder, check=True, capture_output=True)


@contextmanager
def tls_proxy(folder, port, upstream):
    """Runs Caddy on `port` in front of the URL `upstream`, with the certificate in `folder`."""
    (folder / "Caddyfile").write_text(_CADDYFILE.format(port=port, upstream=upstream))
    command, log = [need("caddy"), "run", "--config", "Caddyfile"], folder / "caddy.log"

    def listens():
        assert proxy.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with (
        log.open("w") as said,
        subprocess.Popen(command, cwd=folder, env={"HOME": folder}, stderr=said) as proxy,
    ):
        try:
            until(listens)
            yield
        finally:
            proxy.kill()
