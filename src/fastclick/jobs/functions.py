"""The functions that `apply` offers. Each turns a whole array into another."""

import hashlib
import ipaddress
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa
lazy import pyarrow.compute as pc

from fastclick import _core
from fastclick.jobs.model import Operator
from fastclick.types import INT4, TEXT, ColumnType, parse_type
lazy from fastclick.jobs.bots import bot_name
lazy from fastclick.jobs.verify import Verifier

# Text that has been unescaped, and so must pass through the column builders to be scrubbed.
RAW_TEXT = ColumnType("other", "text")

_INSTANT = parse_type("timestamptz")
_CLOCK_UNITS = ("second", "minute", "hour")
_CALENDAR_UNITS = ("day", "week", "month", "quarter", "year")


class Setting(NamedTuple):
    argument: str
    zone: str
    bots: Mapping[str, Operator]


Kernel = Callable[..., pa.Array]


@dataclass(frozen=True)
class Function:
    prepare: Callable[[Setting], Kernel]
    takes: ColumnType = TEXT
    gives: ColumnType = TEXT
    argument: str | None = None  # how messages show it; a FIELD is passed to the kernel as a second array
    choices: tuple[str, ...] = ()
    items: Mapping[str, ColumnType] = field(default_factory=dict)  # for `each`: it gives lists of these fields


def _compute(name: str, *arrays: pa.Array, **options: Any) -> pa.Array:
    return getattr(pc, name)(*arrays, **options)


def _arrow(name: str) -> Callable[[Setting], Kernel]:
    return lambda _: lambda array: _compute(name, array)


def _local(instants: pa.Array, zone: str) -> pa.Array:
    if zone == "UTC":
        return instants.view(pa.timestamp("us"))
    return _compute("local_timestamp", instants.view(pa.timestamp("us", zone)))


def _hour(setting: Setting) -> Kernel:
    return lambda instants: _compute("hour", _local(instants, setting.zone)).cast(pa.int16())


def _truncate_time(setting: Setting) -> Kernel:
    def truncate(instants: pa.Array) -> pa.Array:
        local = _local(instants, setting.zone)
        start = _compute("floor_temporal", local, unit=setting.argument)
        if setting.argument in _CLOCK_UNITS:
            # Going back by the time elapsed keeps apart the two hours that share a name when clocks are set back.
            return _compute("subtract", instants, _compute("subtract", local, start))
        zoned = _compute("assume_timezone", start, timezone=setting.zone, ambiguous="earliest", nonexistent="latest")
        return zoned.view(instants.type)

    return truncate


def _sha256(_: Setting) -> Kernel:
    return _core.Memo(lambda text: hashlib.sha256(text).digest(), pa.binary()).map


def _bot_name(_: Setting) -> Kernel:
    return _core.Memo(lambda agent: bot_name(agent.decode()).encode() or None, pa.utf8()).map


def _verify_bot(setting: Setting) -> Kernel:
    return Verifier(setting.bots).label


def _anonymize(text: bytes) -> bytes | None:
    try:
        address = ipaddress.ip_address(text.decode().strip())
    except ValueError:
        return None
    address = getattr(address, "ipv4_mapped", None) or address
    hidden_bits = 8 if address.version == 4 else 80
    return str(type(address)(int(address) >> hidden_bits << hidden_bits)).encode()


FUNCTIONS = {
    "lower": Function(_arrow("utf8_lower")),
    "upper": Function(_arrow("utf8_upper")),
    "trim": Function(_arrow("utf8_trim_whitespace")),
    "hour": Function(_hour, _INSTANT, parse_type("smallint")),
    "truncate_time": Function(_truncate_time, _INSTANT, _INSTANT, "UNIT", _CLOCK_UNITS + _CALENDAR_UNITS),
    "sha256": Function(_sha256, gives=parse_type("bytea")),
    "bot_name": Function(_bot_name),
    "verify_bot": Function(_verify_bot, argument="FIELD"),
    "anonymize_ip": Function(lambda _: _core.Memo(_anonymize, pa.utf8()).map),
    "clean_url": Function(lambda _: _core.clean_urls),
    "url_param": Function(
        lambda setting: lambda urls: _core.url_parameter(urls, setting.argument), gives=RAW_TEXT, argument="NAME"
    ),
    "ad_events": Function(
        lambda _: _core.ad_events,
        items={"banner_id": RAW_TEXT, "zone_id": RAW_TEXT, "impressions": INT4, "clicks": INT4},
    ),
}
