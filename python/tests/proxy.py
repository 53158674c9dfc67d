"""A proxy in front of the test's own S3 server, which records requests and misbehaves on demand."""

import contextlib
import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from components import PORT


@contextlib.contextmanager
def proxy(reply=lambda request, forward: forward()):
    """Yields the storage options that point to the proxy, and its list of requests. A `reply` of None hangs up."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def serve(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            requests.append(f"{self.command} {self.path}")

            def forward():
                with contextlib.closing(http.client.HTTPConnection("127.0.0.1", PORT)) as upstream:
                    upstream.request(self.command, self.path, body, dict(self.headers))
                    answer = upstream.getresponse()
                    return answer.status, dict(answer.getheaders()), answer.read()

            answer = reply(self, forward)
            if answer is None:
                self.close_connection = True
                return
            status, headers, content = answer
            self.send_response(status)
            headers.pop("Transfer-Encoding", None)
            for name, value in {"Content-Length": len(content), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 256

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield {"aws_endpoint": f"http://127.0.0.1:{server.server_port}"}, requests
        finally:
            server.shutdown()
