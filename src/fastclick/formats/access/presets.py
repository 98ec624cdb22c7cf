"""The line formats that are known by name, in nginx's notation, with a few variables of their own."""

from dataclasses import dataclass, replace
from functools import cached_property

from fastclick.formats.access import vocabulary as v
from fastclick.formats.access.layout import Escapes, Field, Layout, Trait, build
from fastclick.formats.access.meanings import MILLISECONDS, SECONDS, Meaning
from fastclick.formats.access.nginx import pieces_of

_STEPS = ("request", "backend", "target", "response")
_NUMBERS = (
    "request_count", "request_length", "received_bytes", "backend_status_code", "target_status_code", "object_size",
    "turn_around_time",
)  # fmt: skip
_VARIABLES = {
    "vhost": Field(Meaning("host_and_port")),
    "client_and_port": Field(Meaning("client_and_port")),
    "proxy_request": Field(Meaning("proxy_request")),
    "url": Field(Meaning("url")),
    "epoch": Field(Meaning("time"), Trait.NUMBER),
    "elapsed": replace(v.duration(MILLISECONDS, "elapsed"), traits=Trait.NUMBER),
    "elapsed_with_unit": v.duration(MILLISECONDS, "elapsed"),
    "user": Field(Meaning(name="remote_user")),
    "last_agent": replace(v.USER_AGENT, traits=Trait.TO_LAST_QUOTE),
    "syslog": Field(Meaning(name="syslog"), Trait.SPACED),
    **{name: v.named(name, Trait.NUMBER) for name in _NUMBERS},
    **{
        name: Field(Meaning("duration_part", name, unit=SECONDS), Trait.NUMBER)
        for name in (f"{step}_processing_time" for step in _STEPS)
    },
}


@dataclass(frozen=True)
class Preset:
    text: str  # the fields that every whole line has
    later: str = ""  # those that some versions and settings add
    escapes: Escapes = "backslash"

    @cached_property
    def layout(self) -> Layout:
        layout = build(pieces_of(f"{self.text} {self.later}".strip(), _VARIABLES), self.escapes, runs=True)
        complete = self.text.count("$")
        return replace(layout, complete=complete, required=min(layout.required, complete))


_COMMON = '$remote_addr $ident $remote_user [$time_local] "$request" $status $body_bytes_sent'
_AGENT = '"$http_referer" "$http_user_agent"'
_FORWARDED = '"$http_x_forwarded_for"'
_SQUID = (
    "$epoch $elapsed $remote_addr $result/$status $body_bytes_sent $request_method $url $user $hierarchy/$peer"
    " $content_type"
)

# Detection prefers the earlier of two that fit equally well.
PRESETS = {
    "common": Preset(_COMMON, _AGENT),
    "combined": Preset(f"{_COMMON} {_AGENT}"),
    "main": Preset(f"{_COMMON} {_AGENT} {_FORWARDED}"),
    "vhost_common": Preset(f"$vhost {_COMMON}", _AGENT),
    "vhost_combined": Preset(f"$vhost {_COMMON} {_AGENT}"),
    "traefik": Preset(f'{_COMMON} {_AGENT} $request_count "$router" "$backend_url" $elapsed_with_unit', escapes="none"),
    "ingress_nginx": Preset(
        f"{_COMMON} {_AGENT} $request_length $request_time [$proxy_upstream_name] [$proxy_alternative_upstream_name]"
        " $upstream_addr $upstream_response_length $upstream_response_time $upstream_status $req_id"
    ),
    "ssl_request": Preset('[$time_local] $remote_addr $ssl_protocol $ssl_cipher "$request" $body_bytes_sent'),
    "squid": Preset(_SQUID, escapes="none"),
    "squid_syslog": Preset(f"$syslog: {_SQUID}", escapes="none"),
    "s3": Preset(
        '$bucket_owner $bucket [$time_local] $remote_addr $user $request_id $operation $key "$request" $status'
        ' $error_code $body_bytes_sent $object_size $elapsed $turn_around_time "$http_referer" "$last_agent"'
        " $version_id",
        "$host_id $signature_version $cipher_suite $authentication_type $host $tls_version $access_point_arn"
        " $acl_required $source_region",
        escapes="none",
    ),
    "elb": Preset(
        "$time_iso8601 $elb $client_and_port $backend $request_processing_time $backend_processing_time"
        ' $response_processing_time $status $backend_status_code $received_bytes $body_bytes_sent "$proxy_request"',
        '"$http_user_agent" $ssl_cipher $ssl_protocol',
    ),
    "alb": Preset(
        "$type $time_iso8601 $elb $client_and_port $target $request_processing_time $target_processing_time"
        ' $response_processing_time $status $target_status_code $received_bytes $body_bytes_sent "$proxy_request"'
        ' "$http_user_agent" $ssl_cipher $ssl_protocol $target_group_arn "$trace_id"',
        '"$domain_name" "$chosen_cert_arn" $matched_rule_priority $request_creation_time "$actions_executed"'
        ' "$redirect_url" "$error_reason" "$target_list" "$target_status_code_list" "$classification"'
        ' "$classification_reason" $conn_trace_id "$transformed_host" "$transformed_uri" "$request_transform_status"',
    ),
}

# GoAccess's names, and other usual ones. Its AWSELB describes an ALB, and its SQUID has a syslog prefix; as with any
# name that stands for several formats, the content decides.
ALIASES = {
    "vcommon": ("vhost_common",),
    "vcombined": ("vhost_combined",),
    "traefikclf": ("traefik",),
    "awss3": ("s3",),
    "awselb": ("alb", "elb"),
    "awsalb": ("alb",),
    "squid": ("squid", "squid_syslog"),
    "apache": ("common", "combined", "vhost_common", "vhost_combined"),
    "nginx": ("combined", "main", "vhost_combined", "ingress_nginx"),
}
