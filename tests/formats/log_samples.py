"""One request, as each known format would log it."""

import json
from datetime import UTC, datetime, timedelta

from blockwise import pick, read, read_every_way, select

from fastclick._core import STANDARD_FIELDS

TYPES = {"timestamp": "timestamptz", "client_ip": "inet", "status": "smallint", "bytes": "bigint"}
ACCESS = select(*(pick(name, type=TYPES.get(name, "text")) for name in STANDARD_FIELDS), rest=True)
AT = "2024-03-05T10:00:00+00:00"

COMMON = '192.0.2.1 - ann [05/Mar/2024:13:30:00 +0330] "GET /a?b=1 HTTP/1.1" 200 512'
COMBINED = COMMON + ' "https://example.org/" "Agent/1.0 (x; y)"'
ELB = (
    "2024-03-05T10:00:00.000000Z shop 192.0.2.1:4586 10.0.0.7:80 0.001 0.0105 0.001 200 200 0 512"
    ' "GET https://example.com:443/a?b=1 HTTP/1.1" "Agent/1.0 (x; y)" ECDHE TLSv1.2'
)
SQUID = "1709632800.000     12 192.0.2.1 TCP_MISS/200 512 GET http://example.com/a?b=1 - HIER_DIRECT/10.0.0.7 text/html"
IIS = "2024-03-05 10:00:00 10.0.0.7 GET /a b=1 443 - 192.0.2.1 Agent/1.0+(x;+y) https://example.org/ 200 0 0 12"
CADDY = {
    "level": "info", "ts": 1709632800.0, "logger": "http.log.access.log0", "msg": "handled request",
    "request": {
        "remote_ip": "10.0.0.1", "client_ip": "192.0.2.1", "proto": "HTTP/1.1", "method": "GET", "host": "example.com",
        "uri": "/a?b=1", "headers": {"User-Agent": ["Agent/1.0 (x; y)"], "Accept": ["*/*"]},
    },
    "user_id": "", "duration": 0.0125, "size": 512, "status": 200,
}  # fmt: skip
CLOUDFLARE = {
    "ClientIP": "192.0.2.1", "ClientRequestMethod": "GET", "ClientRequestURI": "/a?b=1", "ClientRequestReferer": "",
    "EdgeStartTimestamp": 1709632800000000000, "EdgeEndTimestamp": 1709632800012500000, "EdgeResponseStatus": 200,
    "EdgeResponseBytes": 512, "RayID": "0123",
}  # fmt: skip

# By format: its header, its line, and the duration in it.
SAMPLES = {
    "common": ("", COMMON, None),
    "combined": ("", COMBINED, None),
    "main": ("", COMBINED + ' "198.51.100.9, 10.0.0.1"', None),
    "vhost_common": ("", "example.com " + COMMON, None),
    "vhost_combined": ("", "example.com:443 " + COMBINED, None),
    "traefik": ("", COMBINED + ' 7 "web at docker" "http://10.0.0.7:80" 12ms', "12"),
    "ingress_nginx": (
        "",
        COMBINED + " 89 0.012 [web] [] 10.0.0.7:80, 10.0.0.8:80 0, 512 0.001, 0.011 502, 200 5f1c",
        "12",
    ),
    "squid": ("", SQUID, "12"),
    "squid_syslog": ("", "Mar  5 10:00:00 gate squid[71]: " + SQUID, "12"),
    "s3": (
        "",
        '79a5 shop [05/Mar/2024:10:00:00 +0000] 192.0.2.1 - 3E57 REST.GET.OBJECT a "GET /a?b=1 HTTP/1.1" 200 - 512 512'
        ' 12 11 "-" "Agent/1.0 (x; y)" - s9lz= SigV4 ECDHE AuthHeader example.com TLSv1.2 - -',
        "12",
    ),
    "elb": ("", ELB, "12.5"),
    "alb": ("", f'h2 {ELB} arn:group "Root=1-5" "example.com" "-" 0 2024-03-05T09:59:59.9Z "forward" "-" "-"', "12.5"),
    "w3c": (
        "#Software: Microsoft Internet Information Services 10.0\n#Fields: date time s-ip cs-method cs-uri-stem"
        " cs-uri-query s-port cs-username c-ip cs(User-Agent) cs(Referer) sc-status sc-substatus sc-win32-status"
        " time-taken\n",
        IIS,
        "12",
    ),
    "cloudfront": (
        "#Version: 1.0\n#Fields: date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status"
        " cs(User-Agent) cs-uri-query x-host-header time-taken\n",
        "2024-03-05\t10:00:00\tFRA2\t512\t192.0.2.1\tGET\td1.example\t/a\t200\tAgent/1.0%20(x;%20y)\tb=1\texample.com\t0.012",
        "12",
    ),
    "gcs": (
        '"time_micros","c_ip","cs_method","cs_uri","sc_status","sc_bytes","time_taken_micros","cs_referer","cs_object"\n',
        '"1709632800000000","192.0.2.1","GET","/a?b=1","200","512","12500","","a"',
        "12.5",
    ),
    "cloudflare": ("", json.dumps(CLOUDFLARE), "12.5"),
    "caddy": ("", json.dumps(CADDY), "12.5"),
}


def rows_of(result):
    """Each row's fields that have a value, with times as ISO text."""
    rows = []
    for *values, extra in result.rows[0]:
        row = dict(zip(STANDARD_FIELDS, values, strict=True), extra=extra and json.loads(extra))
        if row["timestamp"] is not None:
            row["timestamp"] = (datetime.fromtimestamp(0, UTC) + timedelta(microseconds=row["timestamp"])).isoformat()
        rows.append({name: value for name, value in row.items() if value is not None})
    return rows


def one_row(text, **reading):
    """Reads the line alone, and with more after it: the tokenizer has a faster path away from a block's end."""
    data = (text.encode() if isinstance(text, str) else text) + b"\n"
    result = read_every_way(data, ACCESS, **reading)
    assert (result.malformed, result.faults) == ({}, set()), result
    assert read(data + b"\n" * 100, ACCESS, **reading) == result
    (row,) = rows_of(result)
    return row


def has(row, **expected):
    """None stands for no value."""
    assert {name: row.get(name) for name in expected} == expected, row
