"""Stands between a worker and S3 or a catalog, to stop the worker at a chosen request."""

import http.client
from collections import Counter
from contextlib import closing

from tests.lake.mock import Mock


class Gate(Mock):
    """`before` and `after` get each request's handler. If one returns true, there is no reply."""

    def __init__(self, target):
        self.target = target
        self.open()
        super().__init__(self.forward)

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

    def forward(self, request):
        if self.before(request):
            return
        with closing(http.client.HTTPConnection(self.target)) as connection:
            connection.request(request.command, request.path, request.body, dict(request.headers))
            reply = connection.getresponse()
            content = reply.read()
        if not self.after(request):
            request.answer(reply.status, content)
