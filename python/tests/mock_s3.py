"""An S3 server in memory on 127.0.0.1, which records its requests and misbehaves on demand.

Tests get one from the fixture `mock`. To inject a fault, set `mock.hook` to a function of a `Request`. The hook
returns a `Response` to send, or None to let the request through. It may block, and it may call `mock.answer`
to let a request take effect before it sends something else.
"""

import collections
import contextlib
import dataclasses
import datetime
import email.message
import email.utils
import hashlib
import itertools
import os
import random
import subprocess
import threading
import urllib.parse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import pyarrow as pa

import fragmenta

LOCATION = "s3://mock/db"


@dataclasses.dataclass
class Request:
    action: str
    """get, head, put, list, delete, delete_batch, start_upload, put_part, finish_upload or abort_upload."""
    key: str
    """The object's key in the bucket, or the prefix of a listing."""
    query: dict
    headers: email.message.Message
    body: bytes

    @property
    def is_conditional(self):
        """Whether it is a put-if-absent, in the words of S3 or of Google Cloud Storage."""
        return "If-None-Match" in self.headers or "x-goog-if-generation-match" in self.headers

    @property
    def is_commit(self):
        """Whether it is a put-if-absent other than the probe of a new connection."""
        return self.is_conditional and not self.key.endswith("put-if-absent")


@dataclasses.dataclass
class Response:
    status: int = 200
    body: bytes = b""
    headers: dict = dataclasses.field(default_factory=dict)


HANG_UP = Response(status=0)
"""Closes the connection without a response."""


def element(name, *children, **fields):
    """XML with an element for each of `fields`, followed by `children`, which are XML already."""
    inner = "".join(f"<{field}>{escape(str(value))}</{field}>" for field, value in fields.items())
    return f"<{name}>{inner}{''.join(children)}</{name}>"


def failure(status, code, message="The request failed.", **more):
    return Response(status, element("Error", Code=code, Message=message, **more).encode())


def noise(mebibytes):
    """Rows that do not compress. A file of more than 8 MiB goes up in parts."""
    source = random.Random(0)
    return pa.table({"noise": [source.randbytes(1024) for _ in range(int(mebibytes * 1024))]})


def action_of(method, query):
    if "uploadId" in query:
        return {"PUT": "put_part", "POST": "finish_upload", "DELETE": "abort_upload"}[method]
    marks = {"uploads": "start_upload", "delete": "delete_batch", "list-type": "list"}
    return next((action for mark, action in marks.items() if mark in query), method.lower())


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_request(self):
        mock, length = self.server, int(self.headers["Content-Length"] or 0)
        body = mock.receive(self.rfile, length)
        response = HANG_UP
        if len(body) == length:
            _, _, path, query, _ = urllib.parse.urlsplit(self.path)
            query = dict(urllib.parse.parse_qsl(query, keep_blank_values=True))
            key = urllib.parse.unquote(path).lstrip("/").partition("/")[2] or query.get("prefix", "")
            request = Request(action_of(self.command, query), key, query, self.headers, body)
            mock.requests.append(request)
            response = mock.hook(request) or mock.answer(request)
        if response is HANG_UP:
            self.close_connection = True
            return
        self.send_response(response.status)
        for header in ({"Content-Length": len(response.body)} | response.headers).items():
            self.send_header(*header)
        self.end_headers()
        if self.command != "HEAD":
            mock.send(self.wfile, response.body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = handle_request

    def log_message(self, *_):
        pass


class MockS3(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self):
        # Without keys, a client would ask the machine's metadata address for some.
        assert "AWS_SECRET_ACCESS_KEY" in os.environ, "set static keys first, as conftest.py does"
        super().__init__(("127.0.0.1", 0), Handler)
        self.objects, self.modified, self.uploads, self.requests = {}, {}, {}, []
        self.hook = lambda request: None
        # Replace these two to slow the link down.
        self.receive = lambda stream, length: stream.read(length)
        self.send = lambda stream, body: stream.write(body)
        self.page_size, self.is_sorted = 1000, True
        self.stopped = threading.Event()
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.options = {"aws_endpoint": self.endpoint}
        self.environment = os.environ | {"AWS_ENDPOINT_URL": self.endpoint}
        self._lock, self._upload_ids = threading.Lock(), itertools.count()

    @contextlib.contextmanager
    def running(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        with self:
            try:
                yield self
            finally:
                self.stopped.set()
                self.shutdown()

    def handle_error(self, *_):
        """Clients that are cancelled or killed break their connections."""

    def connect(self, **options):
        """A new connection to the database at `LOCATION`, with further storage options."""
        return fragmenta.connect(LOCATION, storage_options=self.options | options)

    def start(self, *arguments):
        """Starts the command `fragmenta` against this server."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([os.environ["FRAGMENTA"], *arguments], env=self.environment, text=True, **pipes)

    def take_counts(self):
        """The number of requests of each action since the last call."""
        requests, self.requests = self.requests, []
        return collections.Counter(request.action for request in requests)

    def stay_silent(self):
        """For a hook: sends nothing until the test ends."""
        self.stopped.wait()
        return HANG_UP

    def answer(self, request):
        """Carries out a request as S3 does."""
        if "uploadId" in request.query and request.query["uploadId"] not in self.uploads:
            return failure(404, "NoSuchUpload")
        with self._lock:
            return getattr(self, f"_{request.action}")(request)

    def _store(self, key, data):
        self.objects[key], self.modified[key] = data, datetime.datetime.now(datetime.timezone.utc)
        return self._describe(key)

    def _describe(self, key):
        tag = hashlib.sha1(f"{key} {self.modified[key]}".encode()).hexdigest()
        return {"ETag": f'"{tag}"', "Last-Modified": email.utils.format_datetime(self.modified[key], usegmt=True)}

    def _get(self, request):
        if request.key not in self.objects:
            return failure(404, "NoSuchKey")
        data, headers = self.objects[request.key], self._describe(request.key)
        if not request.headers["Range"]:
            return Response(200, data, headers)
        first, last = request.headers["Range"].removeprefix("bytes=").split("-")
        start, end = int(first), min(len(data), int(last or len(data)) + 1)
        if start >= end:
            return failure(416, "InvalidRange")
        return Response(206, data[start:end], headers | {"Content-Range": f"bytes {start}-{end - 1}/{len(data)}"})

    _head = _get

    def _put(self, request):
        if request.is_conditional and request.key in self.objects:
            return failure(412, "PreconditionFailed")
        return Response(headers=self._store(request.key, request.body))

    def _delete(self, request):
        self.objects.pop(request.key, None)
        return Response(204)

    def _delete_batch(self, request):
        keys = [key.text for key in ElementTree.fromstring(request.body).iterfind(".//{*}Key")]
        if len(keys) > 1000:
            return failure(400, "MalformedXML")
        for key in keys:
            self.objects.pop(key, None)
        return Response(body=element("DeleteResult", *(element("Deleted", Key=key) for key in keys)).encode())

    def _list(self, request):
        entries = {}
        for key in sorted(self.objects):
            if key.startswith(request.key) and key > request.query.get("start-after", ""):
                cut = key.find("/", len(request.key)) + 1 if "delimiter" in request.query else 0
                time, size = self.modified[key].isoformat(), len(self.objects[key])
                entries[key[:cut] or key] = (
                    element("CommonPrefixes", Prefix=key[:cut])
                    if cut
                    else element("Contents", Key=key, Size=size, LastModified=time)
                )

        def rank(name):
            return name if self.is_sorted else str(random.Random(name).random())

        left = sorted((name for name in entries if rank(name) > request.query.get("continuation-token", "")), key=rank)
        page = left[: min(self.page_size, int(request.query.get("max-keys", 1000)))]
        more = {"IsTruncated": "true", "NextContinuationToken": rank(page[-1])} if page != left else {}
        return Response(body=element("ListBucketResult", *map(entries.get, page), **more).encode())

    def _start_upload(self, request):
        upload = str(next(self._upload_ids))
        self.uploads[upload] = {}
        return Response(body=element("InitiateMultipartUploadResult", UploadId=upload).encode())

    def _put_part(self, request):
        self.uploads[request.query["uploadId"]][request.query["partNumber"]] = request.body
        return Response(headers={"ETag": f'"{request.query["partNumber"]}"'})

    def _finish_upload(self, request):
        parts = self.uploads.pop(request.query["uploadId"])
        numbers = ElementTree.fromstring(request.body).iterfind(".//{*}PartNumber")
        tag = self._store(request.key, b"".join(parts[number.text] for number in numbers))["ETag"]
        return Response(body=element("CompleteMultipartUploadResult", ETag=tag).encode())

    def _abort_upload(self, request):
        del self.uploads[request.query["uploadId"]]
        return Response(204)
