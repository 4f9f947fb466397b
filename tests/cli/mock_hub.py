"""A model hub on loopback that speaks the real one's protocol, and fails as it is told to."""

import hashlib
import os
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")


@dataclass
class Request:
    method: str
    path: str
    headers: dict

    @property
    def file(self):
        return self.path.rpartition("/")[2]


@dataclass
class Reply:
    status: int
    headers: dict
    body: bytes = b""
    sent: int | None = None  # the bytes after which the connection closes
    pause: threading.Event | None = None  # waited for before it does


def etag_of(name, content):
    if name.endswith(".safetensors"):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        request = Request(self.command, urlsplit(self.path).path, dict(self.headers))
        self.server.requests.append(request)
        reply = self.server.answer(request)
        self.server.tamper(request, reply)
        self.send_response(reply.status)
        for name, value in ({"Content-Length": len(reply.body)} | reply.headers).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(reply.body[: reply.sent])
        if reply.pause:
            reply.pause.wait(60)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


class Hub(ThreadingHTTPServer):
    """Weights lie behind a redirect to `store`, which is another hub or this one."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        self.store = self
        self.commits, self.blobs, self.requests = {}, {}, []
        self.tamper = lambda *_: None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients hang up on purpose."""

    def publish(self, model, files, revision="main"):
        commit = hashlib.sha1(repr(files).encode()).hexdigest()
        self.commits[model, revision] = self.commits[model, commit] = (commit, files)
        self.store.blobs |= {etag_of(name, content): content for name, content in files.items()}
        return commit

    def downloads(self):
        return [request for request in self.requests if request.method == "GET"]

    def answer(self, request):
        if request.path.startswith("/store/"):
            return serve(self.blobs[request.path.split("/")[2]], request, {"ETag": '"the-store-s-own"'})
        model, _, rest = request.path[1:].partition("/resolve/")
        revision, _, name = rest.partition("/")
        if (model, unquote(revision)) not in self.commits:
            known = (model, "main") in self.commits
            return Reply(404, {"X-Error-Code": "RevisionNotFound"}) if known else Reply(401, {})
        commit, files = self.commits[model, unquote(revision)]
        headers = {"X-Repo-Commit": commit}
        if name not in files:
            return Reply(404, headers | {"X-Error-Code": "EntryNotFound"})
        etag = etag_of(name, files[name])
        if not name.endswith(".safetensors"):
            return serve(files[name], request, headers | {"ETag": f'W/"{etag}"'})
        location = f"{'' if self.store is self else self.store.url}/store/{etag}/{name}?signature=s3cr3t"
        linked = {"X-Linked-Etag": f'"{etag}"', "X-Linked-Size": len(files[name]), "Location": location}
        return Reply(302, headers | linked, b"Found. Redirecting.")


def serve(content, request, headers):
    if "Range" not in request.headers:
        return Reply(200, headers, content)
    first = int(request.headers["Range"].removeprefix("bytes=").removesuffix("-"))
    part = {"Content-Range": f"bytes {first}-{len(content) - 1}/{len(content)}"}
    return Reply(206, headers | part, content[first:])


def use_hub(hub, home, monkeypatch):
    """Leaves this process and its children no other hub, cache, token or proxy."""
    for name in list(os.environ):
        if name.startswith(("HF_", "HUGGING", "TRANSFORMERS_")) or name.lower() in PROXY_VARIABLES:
            monkeypatch.delenv(name)
    monkeypatch.setenv("HF_HOME", str(home))
    monkeypatch.setenv("HF_ENDPOINT", hub.url)
