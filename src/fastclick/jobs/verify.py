"""Tells real bots from impostors, by their operators' address ranges or by forward-confirmed reverse DNS."""

import functools
import ipaddress
import re
import socket
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
lazy import pyarrow.compute as pc

from fastclick import _core
from fastclick.jobs.model import Operator

Network = ipaddress.IPv4Network | ipaddress.IPv6Network
Address = ipaddress.IPv4Address | ipaddress.IPv6Address

_KNOWN = {
    "Googlebot": Operator(domains=("googlebot.com", "google.com")),
    "bingbot": Operator(domains=("search.msn.com",)),
    "Applebot": Operator(domains=("applebot.apple.com",)),
    "YandexBot": Operator(domains=("yandex.ru", "yandex.net", "yandex.com")),
    "Baiduspider": Operator(domains=("baidu.com", "baidu.jp")),
}
_NETWORK = re.compile(r"(?<![\w./:])[0-9a-fA-F]*[.:][0-9a-fA-F.:]+/\d+")
_CACHED_VERDICTS = 1 << 16
_LOOKUPS_AT_ONCE = 16
_HOST_NOT_FOUND = 1


def read_ranges(entry: str) -> list[Network]:
    """One network, or all of those in a file, such as the JSON that operators publish."""
    if _NETWORK.fullmatch(entry):
        return [ipaddress.ip_network(entry, strict=False)]
    found = _NETWORK.findall(Path(entry).read_text(encoding="utf-8").replace("\\/", "/"))
    if not found:
        raise ValueError("it holds nothing like 192.0.2.0/24")
    return [ipaddress.ip_network(text, strict=False) for text in found]


class Verifier:
    def __init__(self, operators: Mapping[str, Operator]) -> None:
        self._operators = {**_KNOWN, **operators}
        self._ranges = {
            name: [network for entry in operator.ranges for network in read_ranges(entry)]
            for name, operator in self._operators.items()
        }
        self._cached_label = functools.lru_cache(_CACHED_VERDICTS)(self._label)

    def label(self, names: pa.Array, addresses: pa.Array) -> pa.Array:
        """The names, marked where the address belies them. Bots whose operator is unknown stay as declared."""
        checkable = [name for name in pc.unique(names).drop_null().to_pylist() if self._operator_of(name)]
        claims = pc.is_in(names, pa.array(checkable, pa.utf8()))
        columns = [names.filter(claims), addresses.filter(claims)]
        groups, occurrences = _core.number_keys(columns)
        distinct = [column.take(np.flatnonzero(occurrences == 0)).to_pylist() for column in columns]
        with ThreadPoolExecutor(_LOOKUPS_AT_ONCE) as pool:
            labels = pa.array(list(pool.map(self._cached_label, *distinct)), pa.utf8())
        return pc.replace_with_mask(names, claims, labels.take(groups))

    def _operator_of(self, name: str) -> str | None:
        """Googlebot's operator also answers for Googlebot-Image."""
        return next((each for each in (name, name.partition("-")[0]) if each in self._operators), None)

    def _label(self, name: str, text: str | None) -> str:
        operator = self._operator_of(name) or name
        try:
            address = ipaddress.ip_address(text or "")
            address = getattr(address, "ipv4_mapped", None) or address
            real = any(address in network for network in self._ranges[operator]) or _confirmed(
                address, tuple(f".{domain.lower()}" for domain in self._operators[operator].domains)
            )
        except ValueError, OSError:
            return f"{name} (unverified)"
        return name if real else f"{name} (false)"


def _confirmed(address: Address, suffixes: tuple[str, ...]) -> bool:
    """Raises OSError when DNS gives no answer either way."""
    if not suffixes:
        return False
    try:
        host = socket.gethostbyaddr(str(address))[0]
        if not host.lower().rstrip(".").endswith(suffixes):
            return False
        return any(ipaddress.ip_address(entry[4][0]) == address for entry in socket.getaddrinfo(host, None))
    except (socket.herror, socket.gaierror) as error:
        if error.errno == (_HOST_NOT_FOUND if isinstance(error, socket.herror) else socket.EAI_NONAME):
            return False
        raise
