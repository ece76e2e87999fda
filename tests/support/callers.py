"""A `requests` session for each way in to a hub: TCP, the owner's socket, and a launched agent's spool."""

import io
import json
import socket
from contextlib import closing
from http.client import HTTPConnection

from requests import Response, Session
from requests.adapters import BaseAdapter
from urllib3 import HTTPResponse

from runbus.client.home import socket_path
from runbus.rules.refusal import Refusal
from runbus.transport.http.errors import describe


def by_token(token=None):
    session = Session()
    session.trust_env = False
    session.headers.update({"Authorization": f"Bearer {token}"} if token else {})
    return session


def by_socket(hub):
    def exchange(request):
        with closing(HTTPConnection("localhost")) as connection:
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.connect(socket_path(str(hub.state)))
            connection.request(request.method, request.path_url, request.body, request.headers)
            response = connection.getresponse()
            return response.status, response.getheaders(), response.read()

    return _through(exchange)


def by_spool(puppet):
    """The channel keeps no status, so a success is 200, or 204 if it is empty."""

    def exchange(request):
        body = json.loads(request.body) if request.body and request.body[:1] in (b"{", b"[") else None
        try:
            answer = puppet.mail.client.channel.call(request.method, request.path_url, body)
            status = 204 if answer == "" else 200
        except Refusal as refusal:
            status, answer, _ = describe(refusal)
        return status, {"Content-Type": "application/json"}, json.dumps(answer).encode()

    return _through(exchange)


def _through(exchange):
    class Adapter(BaseAdapter):
        def send(self, request, **_):
            response = Response()
            response.status_code, headers, content = exchange(request)
            response.headers.update(headers)
            response.raw = HTTPResponse(io.BytesIO(content), headers, preload_content=False)
            response.request, response.url = request, request.url
            return response

        def close(self):
            pass

    (session := by_token()).mount("http://", Adapter())
    return session
