"""A stand-in for the calls of Confluent's schema registry, whose server is not on Maven Central."""

import base64
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

LOGIN = "reader:not-to-be-shown"


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, reply = 401, {"error_code": 401, "message": "Unauthorized"}
        if (
            self.headers.get("Authorization")
            == "Basic " + base64.b64encode(LOGIN.encode()).decode()
        ):
            status, reply = self.server.call(self.path.split("?")[0], body)
        text = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    do_GET = do_POST = answer


class Registry(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.down = False
        self.schemas = []
        self.subjects = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def describe(self, number):
        return 200, {"id": number, "version": 1, "schema": self.schemas[number - 1]}

    def call(self, path, body):
        if self.down:
            return 503, {"error_code": 50001, "message": "down"}
        if path == "/subjects":
            return 200, list(self.subjects)
        if found := re.fullmatch(r"/schemas/ids/(\d+)", path):
            if 0 < int(found[1]) <= len(self.schemas):
                return self.describe(int(found[1]))
            return 404, {"error_code": 40403, "message": "Schema not found"}
        if found := re.fullmatch(r"/subjects/([^/]+)/versions(/latest)?", path):
            if body:
                schema = json.loads(body)["schema"]
                if schema not in self.schemas:
                    self.schemas.append(schema)
                self.subjects[found[1]] = self.schemas.index(schema) + 1
            if found[1] in self.subjects:
                return self.describe(self.subjects[found[1]])
            return 404, {"error_code": 40401, "message": "Subject not found"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
