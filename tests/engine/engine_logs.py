"""Small inputs for the engine's tests."""

import json

AT = "2024-03-05T10:00:00Z"


def ndjson(*records):
    return b"".join(json.dumps(record).encode() + b"\n" for record in records)


def click(id, **fields):
    """A field given as ... is left out."""
    record = {"id": str(id), "timestamp": AT, "affiliate_id": "a1", **fields}
    return ndjson({name: value for name, value in record.items() if value is not ...})


def clicks(ids, **fields):
    return b"".join(click(id, **fields) for id in ids)


def hit(path, size=10, agent="curl/8", time="05/Mar/2024:10:00:00 +0000"):
    return f'192.0.2.1 - - [{time}] "GET {path} HTTP/1.1" 200 {size} "-" "{agent}"\n'.encode()


def hits(numbers):
    return b"".join(hit(f"/p{number}") for number in numbers)
