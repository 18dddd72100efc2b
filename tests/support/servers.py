"""A stand-in for an OpenAI-compatible server, on loopback."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def server(behaviour):
    """Yields its address. Whatever else it does, it lists its model, as a server with a dead rank still would."""
    done = threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def answer(self, status, body=None):
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def do_GET(self):
            if self.path == "/v1/models":
                self.answer({"wants-key": 401, "redirects": 302}.get(behaviour, 200), {"data": [{"id": "M"}]})
            else:
                self.answer(200, {"data": [{"id": "M"}]})

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if behaviour == "hangs":
                done.wait()
            elif behaviour == "fails":
                self.answer(500)
            elif behaviour == "only-chats" and "messages" not in request:
                self.answer(404)
            else:
                choice = {"finish_reason": "abort" if behaviour == "aborts" else "length"}
                self.answer(200, {"choices": [choice], "usage": {"completion_tokens": request["max_tokens"]}})

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{running.server_port}"
        finally:
            done.set()
            running.shutdown()
