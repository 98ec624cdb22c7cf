"""A running `fastclick serve`, and logs to give it."""

import base64
import hashlib
import json
import re
import time

import httpx

TUS = {"Tus-Resumable": "1.0.0"}
GOOGLEBOT = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
BINGBOT = "Mozilla/5.0 (compatible; bingbot/2.0; +http://www.bing.com/bingbot.htm)"
PERSON = "Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"


def click(id, day=5, **fields):
    record = {"id": str(id), "timestamp": f"2024-03-{day:02}T10:00:00Z", "affiliate_id": "a", "campaign_id": "c"}
    return json.dumps(record | fields).encode() + b"\n"


def clicks(count):
    return b"".join(map(click, range(count)))


def hit(agent, url, status=200, day=5, hour=10):
    return (
        f'203.0.113.7 - - [{day:02}/Mar/2024:{hour:02}:00:00 +0000] "GET {url} HTTP/1.1" {status} 100 "-" "{agent}"\n'
    )


def eventually(look):
    deadline = time.monotonic() + 60
    while not (seen := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return seen


class Site:
    def __init__(self, cli, home, flags, token="a-token-for-the-tests"):
        self.folder, self.uploads, self.log = home / "logs", home / "uploads", home / "serve.log"
        self.folder.mkdir(exist_ok=True)
        places = ("--port", 0, "--folder", self.folder, "--uploads", self.uploads)
        with self.log.open("wb") as log:
            self.process = cli.start(
                "serve", *places, *flags, env={"FASTCLICK_TOKEN": token}, stdin=None, stdout=log, stderr=log
            )
        self.url, printed = eventually(self._announcement).groups()
        self.token = token or printed
        self.api = httpx.Client(
            base_url=self.url, headers={"Authorization": f"Bearer {self.token}"}, trust_env=False, timeout=60
        )

    def _announcement(self):
        assert self.process.poll() is None, self.log.read_text()
        return re.search(r"serving at (http://[^/]+)/(?:login#(\S+))?.*\n", self.log.read_text())

    def stop(self):
        self.api.close()
        self.process.terminate()
        self.process.wait(30)
        assert "Traceback" not in self.log.read_text(), self.log.read_text()

    def save(self, name, source, **fields):
        response = self.api.post("/api/imports", json={"name": name, "source": source, **fields})
        assert response.status_code == 201, response.text
        return response.json()["id"]

    def run(self, saved):
        return self.api.post(f"/api/imports/{saved}/run").json()["id"]

    def task(self, id=None):
        return self.api.get(f"/api/tasks/{id}").json() if id else self.api.get("/api/tasks").json()[0]

    def ended(self, id=None):
        return eventually(lambda: (task := self.task(id))["ended_at"] and task)

    def begin(self, content, name="a.log", sha256=None, **options):
        metadata = {
            "filename": name,
            "sha256": sha256 or hashlib.sha256(content).hexdigest(),
            "options": json.dumps(options),
        }
        encoded = ",".join(f"{key} {base64.b64encode(value.encode()).decode()}" for key, value in metadata.items())
        headers = {**TUS, "Upload-Length": str(len(content)), "Upload-Metadata": encoded}
        return self.api.post("/api/uploads", headers=headers)

    def offset(self, location):
        return int(self.api.head(location, headers=TUS).headers["Upload-Offset"])

    def send(self, location, offset, chunk):
        headers = {**TUS, "Upload-Offset": str(offset), "Content-Type": "application/offset+octet-stream"}
        return self.api.patch(location, headers=headers, content=chunk)

    def upload(self, content, **options):
        """Returns its task, once that has ended."""
        location = self.begin(content, **options).headers["Location"]
        offset = self.offset(location)
        if offset < len(content):
            assert self.send(location, offset, content[offset:]).status_code == 204
        return self.ended()
