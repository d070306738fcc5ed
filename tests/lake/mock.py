"""An HTTP server on loopback whose every answer a test chooses."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Mock(ThreadingHTTPServer):
    """`handle` gets each request's handler, and answers it. `requests` has all that came."""

    def __init__(self, handle):
        super().__init__(("127.0.0.1", 0), Handler)
        self.handle = handle
        self.requests = []
        self.address = f"127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients are killed in the middle of requests, and leave replies that are too long."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    @property
    def commits(self):
        return "If-None-Match" in self.headers and not self.path.endswith(".tmp")

    def answer(self, status, body=b"", headers=None):
        body = body.encode() if isinstance(body, str) else body
        with suppress(OSError):
            self.send_response_only(status)
            for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)
            self.close_connection = False
        return True

    def refuse(self, status):
        self.answer(status, headers={"Connection": "close"})
        self.close_connection = True
        return True

    def receive(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.close_connection = True
        self.server.requests.append((self.command, self.path, self.headers))
        self.server.handle(self)

    do_GET = do_PUT = do_POST = do_DELETE = receive
