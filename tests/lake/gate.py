"""Stands between a worker and S3 or a catalog, to stop the worker at a chosen request."""

import http.client
import threading
from collections import Counter
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Gate(ThreadingHTTPServer):
    """`before` and `after` get each request's handler. If one returns true, there is no reply."""

    def __init__(self, target):
        super().__init__(("127.0.0.1", 0), Handler)
        self.target = target
        self.address = f"127.0.0.1:{self.server_port}"
        self.open()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def open(self):
        self.before = self.after = lambda _: False

    def stumble(self, stored):
        """Answers 500 to every other conditional write of a name, before or after it is stored."""
        self.open()
        self.stumbles = Counter()

        def fail(request):
            if "If-None-Match" in request.headers:
                self.stumbles[request.path] += 1
                return self.stumbles[request.path] % 2 and request.refuse(500)

        setattr(self, "after" if stored else "before", fail)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Workers are killed in the middle of requests."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    @property
    def commits(self):
        return "If-None-Match" in self.headers and not self.path.endswith(".tmp")

    def refuse(self, status):
        self.send_response_only(status)
        self.send_header("Content-Length", "0")
        self.send_header("Connection", "close")
        self.end_headers()
        return True

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.close_connection = True
        if self.server.before(self):
            return
        with closing(http.client.HTTPConnection(self.server.target)) as connection:
            connection.request(self.command, self.path, body, dict(self.headers))
            reply = connection.getresponse()
            content = reply.read()
        if self.server.after(self):
            return
        with suppress(OSError):
            self.send_response_only(reply.status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)
            self.close_connection = False

    do_GET = do_PUT = do_POST = do_DELETE = forward
