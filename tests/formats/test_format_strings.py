import random

import pytest
from blockwise import read
from log_samples import ACCESS, AT, COMBINED, SAMPLES, has, one_row

from fastclick.errors import UsageError

NGINX = [
    ("$remote_addr", "10.0.0.1, ::1"), ("$remote_user", "a b"), ("$time_local", "05/Mar/2024:10:00:00 +0000"),
    ("$request", "GET /a?b HTTP/1.1"), ("$status", "200"), ("$bytes_sent", "-"), ("$http_referer", r"a\"b"),
    ("$upstream_addr", "a : b"), ("$request_time", "0.5"), ("$host$request_uri", "h:1/a"), ("$args", ""),
]  # fmt: skip
FIELDS = {
    "nginx:": NGINX,
    "nginx:escape=json ": NGINX,
    "nginx:escape=none ": NGINX,
    "goaccess:": [("%h:%^", "::1:80"), ("%^", "x"), ("%d:%t", "05/Mar/2024:10:00:00"), ("%u", "a b"), ("%m", "GET")],
}


@pytest.mark.parametrize(
    "format",
    [
        'apache:%h %l %u %t "%r" %>s %b "%{Referer}i" "%{User-Agent}i"',
        r'apache:LogFormat "%h %l %u %t \"%r\" %>s %O \"%{Referer}i\" \"%{User-agent}i\"" combined',
        r'apache:"%a %l %u %t \"%m %U%q %H\" %s %B \"%!304{Referer}i\" \"%{User-Agent}i\""',
        'nginx:$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent "$http_referer"'
        ' "$http_user_agent"',
        """nginx:log_format mine '${remote_addr} - $remote_user [$time_local] '
                 '"$request_method $uri$is_args$args $server_protocol" $status $bytes_sent '
                 '"$http_referer" "$http_user_agent"';""",
        'goaccess:%h %^ %e [%d:%t %^] "%r" %s %b "%R" "%u"',
        'goaccess:~h{, } %^ %e [%x] "%m %U %H" %s %b "%R" "%u"',
        "goaccess:COMBINED",
        "COMBINED",
        "apache",
        "nginx",
    ],
)
def test_spellings_of_combined(format):
    assert one_row(COMBINED, format=format) == one_row(COMBINED)


@pytest.mark.parametrize(
    ("name", "sample"),
    [
        ("VCOMBINED", "vhost_combined"), ("VCOMMON", "vhost_common"), ("COMMON", "common"), ("AWSS3", "s3"),
        ("TRAEFIKCLF", "traefik"), ("W3C", "w3c"), ("CLOUDFRONT", "cloudfront"), ("AWSELB", "alb"), ("AWSELB", "elb"),
        ("AWSALB", "alb"), ("CLOUDSTORAGE", "gcs"), ("SQUID", "squid_syslog"), ("SQUID", "squid"), ("CADDY", "caddy"),
    ],
)  # fmt: skip
def test_goaccess_preset_names(name, sample):
    text = "".join(SAMPLES[sample][:2])
    assert one_row(text, format=name) == one_row(text)


@pytest.mark.parametrize(
    ("format", "sample"),
    [
        ('%h %^[%d:%t %^] "%r" %s %b', "combined"),
        ('%v:%^ %h %^[%d:%t %^] "%r" %s %b "%R" "%u"', "vhost_combined"),
        ('%^ %v [%d:%t %^] %h %^"%r" %s %^ %b %^ %L %^ "%R" "%u"', "s3"),
        ('%h - %e [%d:%t %^] "%r" %s %b "%R" "%u" %^ "%v" "%U" %Lms', "traefik"),
        ('%^ %dT%t.%^ %v %h:%^ %^ %^ %T %^ %s %^ %^ %b "%r" "%u" %k %K %^', "alb"),
        ("%x.%^ %~%L %h %^/%s %b %m %U", "squid"),
        ("%^ %^ %^ %v %^: %x.%^ %~%L %h %^/%s %b %m %U", "squid_syslog"),
        (r"%d\t%t\t%^\t%b\t%h\t%m\t%v\t%U\t%s\t%u\t%q\t%^", "cloudfront"),
        ('"%x","%h","%m","%U","%s","%b","%D",%^,%^', "gcs"),
        ('{"ts":"%x.%^","request":{"client_ip":"%h","uri":"%U","method":"%m"},"status":"%s","size":"%b"}', "caddy"),
    ],
)
def test_goaccess_strings(format, sample):
    row = one_row(SAMPLES[sample][1], format=f"goaccess:{format}")
    has(row, timestamp=AT, client="192.0.2.1", method="GET", query="b=1", status=200, bytes=512)


@pytest.mark.parametrize(
    ("format", "time_format", "logged"),
    [
        ("apache:%{%Y%m%d-%H%M%S}t %h", None, "20240305-100000"),
        ("apache:%{%b %e %Y %T}t %h", None, "Mar  5 2024 10:00:00"),
        ("apache:[%{%d/%b/%Y %T}t.%{msec_frac}t %{%z}t] %h", None, "[05/Mar/2024 12:00:00.000 +0200]"),
        ("apache:%{begin:msec}t %h", None, "1709632800000"),
        ("apache:%{sec}t.%{usec_frac}t %h", None, "1709632800.000000"),
        ("apache:%{sec}t%{msec_frac}t %h", None, "1709632800000"),
        ("nginx:$time_iso8601 $remote_addr", None, "2024-03-05T12:00:00+02:00"),
        ("nginx:$time_local $remote_addr", None, "05/Mar/2024:10:00:00 +0000"),
        ("nginx:$time_local $msec $remote_addr", None, "05/Mar/2024:10:00:01 +0000 1709632800.000"),
        ("goaccess:%d:%t %z %h", None, "05/Mar/2024:05:00:00 -0500"),
        ("goaccess:%d %t %h", "%d.%m.%Y %H:%M", "05.03.2024 10:00"),
        ("goaccess:%x %h", "%*", "1709632800000"),
        ("goaccess:%x %h", "%f", "1709632800000000"),
    ],
)
def test_times(format, time_format, logged):
    has(one_row(f"{logged} 192.0.2.1", format=format, time_format=time_format), timestamp=AT, client="192.0.2.1")


def test_other_fields_keep_their_names():
    format = r"apache:%v:%p\t%{X-Forwarded-For}i\t%r\t%<s\t%>s\t%D\t%T\t%{Accept}i\t%{sid}C\t%{Status}e\t100%%"
    row = one_row("example.com:80\t198.51.100.9\tGET / HTTP/1.1\t302\t200\t1500\t0\ta, b\t7\tx\t100%", format=format)
    has(row, host="example.com", client="198.51.100.9", status=200, duration_ms="1.5")
    assert row["extra"] == {
        "server_port": "80", "original_status": "302", "duration_s": "0", "accept": "a, b", "cookie_sid": "7",
        "status_2": "x",
    }  # fmt: skip


def test_unquoted_values_may_hold_spaces():
    row = one_row("::1 GET /a b HTTP/1.1 200 Agent/1.0 (x; y)", format="apache:%h %r %>s %{User-Agent}i")
    has(row, path="/a b", status=200, user_agent="Agent/1.0 (x; y)")
    format = "nginx:$upstream_addr $upstream_status $host$request_uri"
    row = one_row("a:80, b:80 : c:80 502, 502 : 200 example.com/a?b", format=format)
    has(row, host="example.com", uri="/a?b")
    assert row["extra"] == {"upstream_addr": "a:80, b:80 : c:80", "upstream_status": "502, 502 : 200"}


@pytest.mark.parametrize(
    ("escape", "logged", "meant"),
    [("", r"\x22a\x5C", '"a\\'), ("escape=json ", r"\"a\u001b\\", '"a\x1b\\'), ("escape=none ", r'"a\x5C', r'"a\x5C')],
)
def test_nginx_formats_that_look_like_json(escape, logged, meant):
    format = f'nginx:{escape}{{"agent":"$http_user_agent","n":$upstream_status,"status":$status,"who":"$remote_user"}}'
    row = one_row(f'{{"agent":"{logged}","n":,"status":000,"who":""}}', format=format)
    assert row == {"user_agent": meant, "status": 0}


@pytest.mark.parametrize(
    ("format", "message"),
    [
        ("apache:%h %Z", "unknown directive %Z at character 4"),
        ("apache:%h %", "unknown directive %"),
        ("apache:%{%Q}t", "'%Q'"),
        ("apache:%h%u", "nothing between the client and remote_user"),
        ('nginx: - [] ""', "has no fields"),
        ("nginx:escape=xml $status", "escape=xml"),
        ("goaccess:{nope", "starts like JSON"),
        ("nginx:" + "$a " * 1601, "limit is 1,600"),
    ],
    ids=range(8),
)
def test_mistakes_in_a_format_string(format, message):
    with pytest.raises(UsageError, match=message):
        read(COMBINED, format=format)


def check_random_format(seed):
    rng = random.Random(seed)
    dialect, fields = rng.choice(list(FIELDS.items()))
    format, values = "", []
    for field, value in rng.choices(fields, k=rng.randint(1, 6)):
        opening, closing = rng.choice([("", ""), ("", ""), '""', "[]"])
        gap = rng.choice([" ", " ", " ", "\t", "|", " - ", ", ", ":", '"', "é"])
        format += opening + field + closing + gap
        values += [opening, value, closing, gap]
    noise = ['"', '""', "\\", " ", "  ", "\t", "-", ",", " : ", "]", "|", "", "\r", "\0", "\\u12", "?"]
    lines = [
        "".join(rng.choice(noise) + each[: rng.randrange(9)] if rng.random() < 0.07 else each for each in values[:-1])
        for _ in range(20)
    ]
    text, format = "\n".join(["x", *lines]), dialect + format[: -len(gap)]
    # Blocks of about a line take the tokenizer's general path, and the whole text its fast one.
    assert read(text, ACCESS, format=format, block=23) == read(text, ACCESS, format=format), format


def test_both_paths_of_the_tokenizer_agree_on_any_format():
    for seed in range(300):
        check_random_format(seed)
