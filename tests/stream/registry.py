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
        self.subjects = {}  # The ids of each one's versions.
        self.unknown = set()  # The ids that it is yet to hear of, as a replica may be.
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
            if 0 < int(found[1]) <= len(self.schemas) and int(found[1]) not in self.unknown:
                return self.describe(int(found[1]))
            return 404, {"error_code": 40403, "message": "Schema not found"}
        if found := re.fullmatch(r"/subjects/([^/]+)/versions(?:/(latest|\d+))?", path):
            if body:
                schema = json.loads(body)["schema"]
                if schema not in self.schemas:
                    self.schemas.append(schema)
                number = self.schemas.index(schema) + 1
                if number not in self.subjects.setdefault(found[1], []):
                    self.subjects[found[1]].append(number)
                return self.describe(number)
            if versions := self.subjects.get(found[1]):
                if not found[2]:
                    return 200, list(range(1, len(versions) + 1))
                return self.describe(versions[-1 if found[2] == "latest" else int(found[2]) - 1])
            return 404, {"error_code": 40401, "message": "Subject not found"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
