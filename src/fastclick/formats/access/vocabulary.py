"""The fields that every server has its own spelling for."""

from dataclasses import replace

from fastclick._core import check_time_format
from fastclick.formats.access.layout import Field, Trait
from fastclick.formats.access.meanings import APACHE_TIME, Meaning, Unit, other, snake_case


def named(name: str, traits: Trait = Trait.NONE) -> Field:
    return Field(other(name), traits)


def duration(unit: Unit, spare: str, rank: int = 0) -> Field:
    return Field(Meaning("duration", spare=spare, rank=rank, unit=unit))


def time(*formats: str) -> Field:
    for format in formats:
        check_time_format(format)
    return Field(Meaning("time", spare="time", formats=formats))


def fallback(field: Field, spare: str, rank: int = 1) -> Field:
    """The same field, giving way to any rival of a lower rank."""
    return replace(field, meaning=replace(field.meaning, spare=spare, rank=rank))


def request_header(name: str, prefix: str = "") -> Field:
    key = snake_case(name)
    if key in ("x_forwarded_for", "x_real_ip", "cf_connecting_ip", "true_client_ip"):
        return fallback(CLIENT, prefix + key, 2)
    if key == "host":
        return fallback(HOST, "http_host", 2)
    known = {"referer": REFERER, "referrer": REFERER, "user_agent": USER_AGENT}
    return known.get(key) or named(prefix + key, Trait.SPACED)


SKIPPED = Field(Meaning())
CLIENT = Field(Meaning("client", spare="remote_addr"), Trait.LIST)
REMOTE_USER = Field(Meaning(name="remote_user"), Trait.SPACED | Trait.USER | Trait.MAYBE_QUOTED)  # an empty name is ""
HOST = Field(Meaning(name="host", spare="server_name"))
REQUEST = Field(Meaning("request", spare="request_line", rank=-1), Trait.SPACED)
METHOD = Field(Meaning(name="method", spare="request_method"), Trait.WORD)
URI = Field(Meaning("uri", spare="request_uri"), Trait.SPACED)
PATH = Field(Meaning(name="path", spare="document_uri", rank=1), Trait.SPACED)
QUERY = Field(Meaning("query", spare="query_string"))
PROTOCOL = Field(Meaning(name="protocol", spare="server_protocol"), Trait.WORD)
STATUS = Field(Meaning(name="status"), Trait.NUMBER)
BYTES = Field(Meaning("size", "bytes", spare="body_bytes_sent"), Trait.NUMBER)
REFERER = Field(Meaning(name="referer"), Trait.SPACED)
USER_AGENT = Field(Meaning(name="user_agent"), Trait.SPACED)
LOCAL_TIME = Field(Meaning("time", spare="time_local", formats=(APACHE_TIME,)))
