"""Object storage, against servers on loopback."""

import gzip
import io
import json
import os
import random
import re
import subprocess
import sys
import zipfile
from urllib.parse import parse_qsl

import pytest
from buckets import SECRET, serving
from werkzeug.wrappers import Request, Response

from fastclick.errors import FastclickError, InputError
from fastclick.sources import find

CONTENT = random.Random(1).randbytes(150_000).hex().encode()


def keys(url):
    return [source.path.split("/", 3)[3] for source in find([url])]


def content(url):
    with find([url])[0].open() as reader:
        return bytes(reader.peek(1 << 20))


def test_prefixes_and_globs(bucket):
    for key in ["a/x.log", "a/x.log.1.gz", "a/deep/y z+%.log", "a/.hidden", "a/empty/", "ab/x.log", "a[1]"]:
        bucket.put(key, b"" if key.endswith("/") else b"x")
    assert keys("s3://logs/a") == keys("s3://logs/a/") == ["a/x.log.1.gz", "a/deep/y z+%.log", "a/x.log"]
    assert keys("s3://logs/a/*.log") == keys("s3://logs/a/x.lo?") == ["a/x.log"]
    assert keys("s3://logs/a*/x.log") == ["a/x.log", "ab/x.log"]
    assert keys("s3://logs/**/*.log") == ["a/deep/y z+%.log", "a/x.log", "ab/x.log"]
    assert keys("s3://logs/a[1]") == ["a[1]"]
    assert len(keys("s3://logs")) == 5
    assert content("s3://logs/a/deep") == b"x"


def test_more_than_one_page_of_keys(bucket):
    for n in range(1100):
        bucket.put(f"day/{n:04}.log")
    assert keys("s3://logs/day/*99.log") == [f"day/{n:02}99.log" for n in range(11)]
    assert bucket.pages


@pytest.mark.parametrize("url", ["s3://logs/none", "s3://logs/none/*", "s3://none/a"])
def test_nothing_there(bucket, url):
    with pytest.raises(FastclickError, match="no file matches"):
        find([url])


def test_content_comes_in_ranges_however_stored(bucket):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as packing:
        packing.writestr("a.log", CONTENT)
    for key, stored in {"plain": CONTENT, "gz": gzip.compress(CONTENT), "zip": archive.getvalue()}.items():
        bucket.put(key, stored)
        assert content(f"s3://logs/{key}") == CONTENT
    bucket.put("empty", b"")
    assert content("s3://logs/empty") == b""


def test_passing_failures_are_retried(bucket):
    bucket.put("a", CONTENT)
    bucket.mishaps = [503, "cut"]
    assert content("s3://logs/a") == CONTENT
    assert not bucket.mishaps


def test_a_refusal_is_an_input_error_without_the_secret(bucket):
    bucket.put("a")
    bucket.mishaps = [403]
    with pytest.raises(InputError, match="ACCESS_DENIED") as caught:
        content("s3://logs/a")
    assert SECRET not in str(caught.value)


def test_the_signature_follows_the_content(bucket):
    bucket.put("a", b"one")
    (source,) = find(["s3://logs/a"])
    first = source.signature
    assert (source.size, first) == (3, find(["s3://logs/a"])[0].signature)
    bucket.put("a", b"two")
    source.open().close()
    assert source.signature != first


def test_an_object_replaced_midway_is_not_spliced(bucket):
    bucket.put("a", CONTENT)
    with find(["s3://logs/a"])[0].open() as reader:
        bucket.put("a", CONTENT[::-1])
        with pytest.raises(InputError, match="replaced"):
            reader.peek(len(CONTENT))


@Request.application
def google_storage(request):
    """The part of Google's JSON API that reading needs. It lists one object a page."""
    objects = {"d/a.log": CONTENT, "d/a.log.1": b"older"}
    time = "2024-03-01T00:00:00.123Z"
    query = dict(parse_qsl(request.query_string.decode()))
    name = re.fullmatch(r".*/b/logs(?:/o/?(.*))?", request.path)[1]

    def describe(name):
        return {"bucket": "logs", "name": name, "size": str(len(objects[name])), "generation": "1", "timeCreated": time}

    if name == "":
        left = [
            each for each in objects if each.startswith(query.get("prefix", "")) and each > query.get("pageToken", "")
        ]
        more = {"nextPageToken": left[0]} if left[1:] else {}
        return Response(json.dumps({"items": [describe(each) for each in left[:1]], **more}))
    if name not in objects:
        return Response("{}", status=404)
    if query.get("alt") == "media":
        return Response(objects[name]).make_conditional(request, True, len(objects[name]))
    return Response(json.dumps(describe(name)))


def test_google_cloud_storage():
    # In another process, since this client makes one of its requests with the GIL held.
    code = """
import sys
from fastclick.sources import find, remote
remote.RANGE_BYTES = 50_000
for source in find(["gs://logs/d/a.*"]):
    with source.open() as reader:
        print(source.path, source.signature, bytes(reader.peek(1 << 20)).decode())
"""
    with serving(google_storage) as endpoint:
        env = os.environ | {"STORAGE_EMULATOR_HOST": endpoint}
        printed = subprocess.check_output([sys.executable, "-c", code], env=env, text=True, timeout=60)
    assert printed.splitlines() == [
        "gs://logs/d/a.log.1 5:1709251200123000000 older",
        f"gs://logs/d/a.log 300000:1709251200123000000 {CONTENT.decode()}",
    ]
