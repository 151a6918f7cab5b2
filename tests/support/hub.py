"""A stand-in for Hugging Face on loopback, which can gate a repository, cut a transfer short or damage it."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", length=None, **headers):
        self.send_response(status)
        self.send_header("Content-Length", len(body) if length is None else length)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        hub = self.server
        hub.requests.append((self.command, self.path, self.headers["Range"]))
        if self.path.startswith("/api/models/"):
            listing = {"id": "x/y", "sha": "0" * 40, "siblings": [{"rfilename": name} for name in hub.files]}
            return self.reply(200, json.dumps(listing).encode())
        if self.path.startswith("/signed/"):
            _, _, signature, name = self.path.split("/", 3)
            return self.send_file(hub.files[name]) if int(signature) == hub.signature else self.reply(403)
        if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            return self.reply(401, X_Error_Code="GatedRepo")
        if not (name := self.path.partition("0" * 40 + "/")[2]):
            return self.reply(404)
        data = hub.files[name]
        about = {"ETag": hashlib.sha256(data).hexdigest(), "X_Repo_Commit": "0" * 40}
        if hub.signature:
            signed = f"http://localhost:{hub.server_port}/signed/{hub.signature}/{name}"
            return self.reply(302, Location=signed, X_Linked_Size=len(data), **about)
        return self.reply(200, data, **about) if self.command == "HEAD" else self.send_file(data)

    def send_file(self, data):
        start = int(self.headers["Range"][6:-1]) if self.headers["Range"] else 0
        self.reply(206 if start else 200, self.server.spoil(data)[start:], len(data) - start)

    do_HEAD = do_GET


@contextmanager
def hub():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.files, server.requests, server.token, server.spoil = {}, [], None, lambda data: data
    server.signature = 0  # above 0, files are at addresses that hold only while this is unchanged
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


def files_of(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
