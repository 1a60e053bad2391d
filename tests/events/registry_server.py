"""The few calls of Schema Registry's REST API that confluent-kafka's serialisers make, on loopback."""

import json
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        subject = urlsplit(self.path).path.split("/")[2]
        self._answer(200, self.server.register(subject, body))

    def do_GET(self):
        self.server.lookups += 1
        path = urlsplit(self.path).path
        if self.server.status != 200:
            self._answer(self.server.status, {"error_code": self.server.status, "message": "no"})
        elif self.headers["Authorization"] != self.server.authorization:
            self._answer(401, {"error_code": 401, "message": "Unauthorized"})
        elif path in self.server.schemas:
            self._answer(200, self.server.schemas[path])
        else:
            self._answer(
                404, {"error_code": 40403 if path.startswith("/schemas/") else 404, "message": "none"}
            )

    def _answer(self, status, body):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


class RegistryServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.schemas = {}
        self.status = 200
        self.authorization = None
        self.lookups = 0

    def register(self, subject, body):
        number = len(self.schemas) + 1
        entry = body | {"id": number, "guid": str(uuid.UUID(int=number)), "subject": subject, "version": 1}
        for path in (
            f"schemas/ids/{number}",
            f"schemas/guids/{entry['guid']}",
            f"subjects/{subject}/versions/1",
        ):
            self.schemas[f"/{path}"] = entry
        return entry


@contextmanager
def registry_server():
    with RegistryServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
