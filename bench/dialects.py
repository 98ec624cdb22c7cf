"""Rewrites a combined log in the other built-in dialects."""

import re
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from string import Template

from bench.rig import Rig

_COMBINED = re.compile(
    r'(?P<ip>\S+) - - \[(?P<clf>.+?)\] "(?P<method>\S+) (?P<uri>(?P<path>[^?\s]+)\??(?P<query>\S*)) (?P<protocol>\S+)" '
    r'(?P<status>\d+) (?P<bytes>\S+) "(?P<referer>.*?)" "(?P<agent>.*)"'
)
_COMMON = '$ip - - [$clf] "$method $uri $protocol" $status $bytes'
_AGENT = '"$referer" "$agent"'
_BALANCER = (
    "${day}T$time.559871Z app/shop $ip:4586 10.0.0.215:80 0.000036 0.001035 0.000025 $status $status 0 $bytes "
    '"$method https://shop.example:443$uri $protocol" "$agent" ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2'
)
# Name: header, line.
LINES = {
    "common": ("", _COMMON),
    "virtual host": ("", f"shop.example:443 {_COMMON} {_AGENT}"),
    "nginx main": ("", f'{_COMMON} {_AGENT} "-"'),
    "traefik": ("", f'{_COMMON} {_AGENT} $n "web@docker" "http://10.0.0.7:80" 3ms'),
    "squid": ("", "$epoch.125    248 $ip TCP_MISS/$status $bytes $method http://shop.example$uri - DIRECT/10.0.0.7 -"),
    "elb": ("", _BALANCER),
    "alb": (
        "",
        f'https {_BALANCER} arn:aws:elasticloadbalancing:us-west-2:123456789012:targetgroup/shop/73e2 "Root=1-$n" '
        '"shop.example" "-" 1 ${day}T$time.559871Z "forward" "-" "-" "10.0.0.215:80" "$status" "-" "-"',
    ),
    "s3": (
        "",
        f'{"79a59df9" * 8} shop [$clf] $ip - 3E57427F$n REST.GET.OBJECT $path "$method $uri $protocol" $status - '
        f"$bytes $bytes 7 6 {_AGENT} - s9lzHYrFp76ZVxRc= SigV4 ECDHE-RSA-AES128-GCM-SHA256 AuthHeader shop.example "
        "TLSv1.2 - -",
    ),
    "cloudfront": (
        "#Version: 1.0\n#Fields: date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status "
        "cs(Referer) cs(User-Agent) cs-uri-query cs(Cookie) x-edge-result-type x-edge-request-id time-taken\n",
        "$day\t$time\tFRA2\t$bytes\t$ip\t$method\tcdn.example\t$path\t$status\t$referer\t$percent\t$query\t-\tHit\t"
        "MRVM$n\t0.001",
    ),
    "iis": (
        "#Software: Microsoft Internet Information Services 10.0\n#Fields: date time s-ip cs-method cs-uri-stem "
        "cs-uri-query s-port cs-username c-ip cs(User-Agent) cs(Referer) sc-status sc-substatus time-taken\n",
        "$day $time 10.0.0.7 $method $path $query 443 - $ip $plus $referer $status 0 12",
    ),
    "gcs": (
        '"time_micros","c_ip","c_ip_type","c_ip_region","cs_method","cs_uri","sc_status","cs_bytes","sc_bytes",'
        '"time_taken_micros","cs_host","cs_referer","cs_user_agent","s_request_id","cs_operation","cs_bucket",'
        '"cs_object"\n',
        '"${epoch}000000","$ip","1","","$method","$uri","$status","0","$bytes","4880","shop.example","$referer",'
        '"$agent","ADPy$n","GET_Object","shop","$path"',
    ),
    "cloudflare": (
        "",
        '{"ClientIP":"$ip","ClientRequestHost":"shop.example","ClientRequestMethod":"$method","ClientRequestURI":"$uri",'
        '"ClientRequestUserAgent":"$agent","EdgeResponseBytes":$bytes,"EdgeResponseStatus":$status,'
        '"EdgeStartTimestamp":"${day}T${time}Z","RayID":"3a6050bc$n"}',
    ),
    "caddy": (
        "",
        '{"level":"info","ts":$epoch.414651,"logger":"http.log.access","msg":"handled request","request":{"remote_ip":'
        '"$ip","remote_port":"62769","client_ip":"$ip","proto":"$protocol","method":"$method","host":"shop.example",'
        '"uri":"$uri","headers":{"Referer":["$referer"],"Accept":["*/*"],"User-Agent":["$agent"]}},"bytes_read":0,'
        '"user_id":"","duration":0.000275,"size":$bytes,"status":$status,"resp_headers":{"Server":["Caddy"]}}',
    ),
}


def rewrite(rig: Rig, combined: Path, name: str) -> Path:
    return rig.file(f"{combined.stem}.{name}", lambda: _lines(combined, *LINES[name]))


@lru_cache(1)
def _times(clf: str) -> dict[str, object]:
    moment = datetime.strptime(clf, "%d/%b/%Y:%H:%M:%S %z")
    return {"day": moment.date(), "time": moment.time(), "epoch": int(moment.timestamp())}


def _lines(combined: Path, header: str, line: str) -> Iterator[bytes]:
    # As a %-format, which fills in several times faster than a Template.
    template = Template.pattern.sub(lambda field: f"%({field['named'] or field['braced']})s", line) + "\n"
    yield header.encode()
    with combined.open() as file:
        for n, text in enumerate(file):
            fields = _COMBINED.match(text).groupdict()
            fields |= _times(fields["clf"]) | {"n": n, "query": fields["query"] or "-"}
            fields |= {"plus": fields["agent"].replace(" ", "+"), "percent": fields["agent"].replace(" ", "%20")}
            yield (template % (fields | {"bytes": fields["bytes"].replace("-", "0")})).encode()
