"""An S3 server on loopback."""

import threading
from contextlib import contextmanager

from moto.s3.models import s3_backends
from moto.server import create_backend_app
from werkzeug.serving import WSGIRequestHandler, make_server
from werkzeug.wrappers import Response

from fastclick.sources import remote

SECRET = "dummy-secret-key"


class Quiet(WSGIRequestHandler):
    def log(self, *args):
        pass


@contextmanager
def serving(app):
    server = make_server("127.0.0.1", 0, app, threaded=True, request_handler=Quiet)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()


class Bucket:
    """moto's S3, with a queue of mishaps for the next downloads."""

    def __init__(self):
        self.app = create_backend_app("s3")
        self.backend = s3_backends["123456789012"]["aws"]
        self.backend.reset()
        self.backend.create_bucket("logs", "us-east-1")
        self.mishaps, self.pages = [], 0

    def put(self, key, content=b"x"):
        self.backend.put_object("logs", key, content)

    def __call__(self, environ, start_response):
        self.pages += "continuation-token" in environ["QUERY_STRING"]
        mishap = self.mishaps.pop(0) if "HTTP_RANGE" in environ and self.mishaps else None
        if mishap == "cut":
            return [b"".join(self.app(environ, start_response))[:100]]
        return (Response(status=mishap) if mishap else self.app)(environ, start_response)


@contextmanager
def s3_bucket(monkeypatch, tmp_path):
    bucket = Bucket()
    with serving(bucket) as endpoint:
        for name in ("AWS_PROFILE", "AWS_SESSION_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
            monkeypatch.setenv(name, str(tmp_path / "none"))
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", endpoint)
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        monkeypatch.setenv("AWS_REGION", "us-east-1")
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setattr(remote, "RANGE_BYTES", 50_000)
        yield bucket
