"""A peer that a test scripts. It signs by hand, so it shares no signature code with the hub."""

import json
import threading
import time
import uuid
from base64 import b64encode
from email.utils import formatdate
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa


def new_key():
    return rsa.generate_private_key(65537, 2048)


KEY = new_key()
SCHEMES = ("rfc9421", "draft-cavage")
HANG_UP = object()


class StandIn:
    """Has the actors carol and dave. `answer` judges each POST, and `pages` overrides what a GET finds.

    Both give a status, then optionally a document and headers.
    """

    def __init__(self):
        self.key, self.pages, self.seen = KEY, {}, []
        self.answer = lambda request: (202,)
        peer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = SimpleNamespace(
                    method=self.command, path=self.path, headers=self.headers, json=json.loads(body or "null")
                )
                peer.seen.append(request)
                given = peer.answer(request) if self.command == "POST" else peer.page(self.path)
                if given is not HANG_UP:
                    self.reply(*given)

            def reply(self, status, document=None, headers=None):
                self.send_response(status)
                for name, value in (headers or {}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(json.dumps(document).encode())

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.authority = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.authority}"
        self.carol, self.dave = f"carol@{self.authority}", f"dave@{self.authority}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def posts(self):
        return [each for each in self.seen if each.method == "POST"]

    def uri(self, name="carol"):
        return f"{self.url}/users/{name}"

    def actor(self, name="carol"):
        form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        uri, pem = self.uri(name), self.key.public_key().public_bytes(*form).decode()
        key = {"id": f"{uri}#key", "owner": uri, "publicKeyPem": pem}
        return {"id": uri, "preferredUsername": name, "inbox": f"{uri}/inbox", "publicKey": key}

    def page(self, path):
        for name in ("carol", "dave"):
            if path == f"/.well-known/webfinger?resource=acct:{name}@{self.authority}":
                return self.pages.get(
                    "webfinger", (200, {"links": [{"rel": "self", "href": self.uri(name)}]})
                )
            if path == f"/users/{name}":
                return self.pages.get(path, (200, self.actor(name)))
        return self.pages.get(path, (404,))

    def create(self, content="hello", name="carol", **fields):
        note = {"type": "Note", "id": f"{self.url}/notes/{uuid.uuid4()}", "content": content, **fields}
        return {"type": "Create", "id": f"{note['id']}/create", "actor": self.uri(name), "object": note}

    def sign(self, url, body, scheme="draft-cavage", *, key_id=None, key=None, age=0, without=None):
        """The headers of a POST. `without` is "target", "date" or "digest": what to leave uncovered.

        The scheme "hs2019" is draft-cavage with `(created)` for a date, in Authorization.
        """
        key_id, when = key_id or f"{self.uri()}#key", int(time.time() - age)
        digest, parts = b64encode(sha256(body).digest()).decode(), urlsplit(url)

        def signed(base):
            return b64encode(
                (key or self.key).sign(base.encode(), padding.PKCS1v15(), hashes.SHA256())
            ).decode()

        if scheme == "rfc9421":
            headers = {"content-digest": f"sha-256=:{digest}:"}
            covered = {"@method": "POST", "@target-uri": url, **headers}
            covered.pop({"target": "@target-uri", "digest": "content-digest"}.get(without), None)
            created = "" if without == "date" else f";created={when}"
            described = f'({" ".join(map(json.dumps, covered))}){created};keyid="{key_id}"'
            covered["@signature-params"] = described
            base = "\n".join(f'"{name}": {value}' for name, value in covered.items())
            return headers | {"signature-input": f"s={described}", "signature": f"s=:{signed(base)}:"}
        headers = {"date": formatdate(when, usegmt=True), "digest": f"SHA-256={digest}"}
        covered = {"(request-target)": f"post {parts.path}", "host": parts.netloc, **headers}
        if scheme == "hs2019":
            del headers["date"], covered["date"]
            covered["(created)"] = when
            without = {"date": "(created)"}.get(without, without)
        covered.pop({"target": "(request-target)"}.get(without, without), None)
        signature = signed("\n".join(f"{name}: {value}" for name, value in covered.items()))
        described = f'keyId="{key_id}",headers="{" ".join(covered)}",signature="{signature}"'
        if scheme == "hs2019":
            return headers | {"authorization": f'Signature algorithm="hs2019",created={when},{described}'}
        return headers | {"signature": described}

    def post(self, hub, name, activity=None, *arguments, source=None, **options):
        """The status with which the hub answers. `source` is what a proxy would say that it saw."""
        path, body = f"/actors/{name}/inbox", json.dumps(activity or self.create()).encode()
        headers = self.sign(hub.url + path, body, *arguments, **options)
        return hub.http("POST", path, body, headers | ({"x-forwarded-for": source} if source else {}))[0]
