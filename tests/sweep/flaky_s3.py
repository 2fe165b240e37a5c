"""A mock of S3 on loopback that can be made to answer 503."""

import logging
import threading
from contextlib import contextmanager

import boto3
from moto.server import create_backend_app
from werkzeug.serving import make_server

SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>"


class FlakyS3:
    def __init__(self):
        self.is_down = False
        self.refusals = 0
        self._s3 = create_backend_app("s3")

    def __call__(self, environ, start_response):
        if not self.is_down:
            return self._s3(environ, start_response)
        self.refusals += 1
        start_response("503 Slow Down", [("Content-Type", "application/xml")])
        return [SLOW_DOWN]


@contextmanager
def flaky_s3():
    """Yields the mock, whose `uri` is that of an empty bucket."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    s3 = FlakyS3()
    server = make_server("127.0.0.1", 0, s3, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    endpoint = f"127.0.0.1:{server.server_port}"
    bucket = f"bucket-{server.server_port}"
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test", "region_name": "us-east-1"}
    boto3.client("s3", endpoint_url=f"http://{endpoint}", **keys).create_bucket(Bucket=bucket)
    s3.uri = f"s3://test:test@{bucket}?endpoint_override={endpoint}&scheme=http&region=us-east-1"
    try:
        yield s3
    finally:
        server.shutdown()
