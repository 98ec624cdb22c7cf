"""The tus server, the caps, and what becomes of an upload's file."""

import os
import socket

from web_site import GOOGLEBOT, TUS, clicks, eventually, hit


def test_an_upload_goes_on_past_a_hanging_request_and_a_killed_server(start_site, db):
    content = clicks(300).rstrip()  # a last line with no newline waits for as long as anyone holds the file open
    site = start_site()
    location = site.begin(content, name="../../a.log").headers["Location"]
    assert site.send(location, 0, content[:1000]).headers["Upload-Offset"] == "1000"
    site.process.kill()
    site = start_site()
    assert site.begin(content).headers["Location"] == location
    assert site.send(location, 0, content).status_code == 409
    assert site.api.post(f"{location}/run", headers=TUS).status_code == 409

    with socket.create_connection(("127.0.0.1", site.api.base_url.port)) as hanging:
        hanging.sendall(
            f"PATCH {location} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {site.token}\r\n"
            "Tus-Resumable: 1.0.0\r\nUpload-Offset: 1000\r\nContent-Type: application/offset+octet-stream\r\n"
            "Content-Length: 5000\r\n\r\n".encode()
            + content[1000:1500]
        )
        eventually(lambda: site.offset(location) == 1500)
        assert site.send(location, 1500, content[1500:]).status_code == 204
        assert site.ended()["status"] == "ok"
    assert db.execute("select count(*) from affiliate_clicks").fetchone() == (300,)
    assert [file.read_bytes() for file in site.uploads.iterdir()] == [content]


def test_what_is_kept_and_what_is_deleted(site, db):
    damaged = site.upload(clicks(5), sha256="0" * 64)
    assert (damaged["status"], "SHA-256" in damaged["message"], damaged["runs"]) == ("failed", True, [])
    assert not os.listdir(site.uploads)

    db.execute("create view affiliate_clicks as select 1")
    failed = site.upload(clicks(5))
    assert failed["status"] == "failed"
    db.execute("drop view affiliate_clicks")
    assert site.ended(site.api.post(f"/api/uploads/{failed['upload']}/run").json()["id"])["records"] == 5

    again = site.upload(clicks(5), table="other")
    assert (again["upload"], again["records"]) == (failed["upload"], 5)
    assert site.api.delete(f"/api/uploads/{failed['upload']}", headers=TUS).status_code == 204

    for status in "ok", "skipped":
        assert site.upload(hit(GOOGLEBOT, "/").encode(), job="crawl")["status"] == status
        eventually(lambda: not os.listdir(site.uploads))
    assert db.execute("select sum(hits) from crawl_stats").fetchone() == (1,)


def test_caps_hold_and_only_loaded_uploads_make_way(start_site):
    site = start_site("--max-upload", "1kB", "--max-disk", "2kB")
    assert site.begin(b"x" * 1001).status_code == 413
    assert site.upload(clicks(10))["status"] == "ok"
    first, second = (site.begin(letter * 1000).headers["Location"] for letter in (b"a", b"b"))
    assert [file.stat().st_size for file in site.uploads.iterdir()] == [0, 0]
    refused = site.begin(b"c")
    assert (refused.status_code, "there is room for 0 bytes" in refused.text) == (413, True)
    assert site.send(first, 0, b"a" * 1001).status_code == 413
    assert site.api.head(second).status_code == 412
    assert site.api.post("/api/uploads", headers={**TUS, "Upload-Defer-Length": "1"}).status_code == 400

    for file in site.uploads.iterdir():
        os.utime(file, (0, 0))
    site.upload(b"")  # the end of any task is followed by a sweep
    eventually(lambda: site.api.head(second, headers=TUS).status_code == 404)
