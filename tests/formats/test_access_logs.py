import json
import random

import pytest
from blockwise import pick, read, read_as, read_every_way, select, simd_levels
from log_samples import ACCESS, AT, CADDY, CLOUDFLARE, COMBINED, COMMON, ELB, IIS, SAMPLES, SQUID, has, one_row, rows_of

from fastclick import formats
from fastclick.errors import InputError, UsageError
from fastclick.options import Reading
from fastclick.plan import Plan


@pytest.mark.parametrize("name", SAMPLES)
def test_every_format_is_detected_and_gives_the_same_fields(name):
    header, line, duration = SAMPLES[name]
    assert formats.detect(f"{header}{line}\n".encode(), True, Reading()).name == name
    row = one_row(header + line)
    has(row, timestamp=AT, client="192.0.2.1", client_ip="192.0.2.1", method="GET", status=200, duration_ms=duration)
    has(row, path="/a", query="b=1", uri="/a?b=1")
    assert row.get("user_agent", "Agent/1.0 (x; y)") == "Agent/1.0 (x; y)"
    assert row.get("bytes", 512) == 512 and row.get("host", "example.com") == "example.com"
    assert one_row(header + line, format=name) == row


@pytest.mark.parametrize("name", SAMPLES)
def test_a_record_reads_the_same_alone_after_its_context(name):
    header, line, _ = SAMPLES[name]
    data = f"{header}{line}\n{line}\n".encode()
    pinned = formats.detect(data, True, Reading()).reading
    whole = read(data, ACCESS)
    alone = whole.contexts[1] + whole.texts[1]
    assert read_as(formats.detect(alone, True, pinned), alone, Plan((ACCESS,))).rows[0] == whole.rows[0][1:]


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_padding_between_lines_is_no_record(name, line_end):
    header, line, _ = SAMPLES[name]
    text = f"\ufeff{header}{line}\n\n  \n\0\0\0{line}\n{line}".replace("\n", line_end)
    result = read_every_way(text, ACCESS)
    assert rows_of(result) == [one_row(header + line)] * 3 and len(result.texts) == 3 and result.open_tail


def test_a_plain_combined_line_leaves_no_rest():
    has(one_row(COMBINED), remote_user="ann", protocol="HTTP/1.1", referer="https://example.org/", extra=None)
    assert read(COMBINED, ACCESS).unused == set()


@pytest.mark.parametrize(
    ("picked", "client", "absent", "present"),
    [
        (["uri"], "192.0.2.1", {"path", "query", "client_ip"}, {"client"}),
        (["path"], "192.0.2.1", {"uri"}, {"query"}),
        (["client_ip"], "192.0.2.1", {"client", "uri"}, {"path"}),
        (["client_ip"], "host.example", set(), {"client"}),
    ],
)
def test_overlapping_fields_are_in_the_rest_only_to_avoid_a_loss(picked, client, absent, present):
    (rest,) = read(COMBINED.replace("192.0.2.1", client), select(*picked, rest=True)).objects()
    assert present <= set(rest) and not absent & set(rest)


@pytest.mark.parametrize(
    ("request_line", "method", "uri", "protocol", "junk"),
    [
        ("-", None, None, None, None),
        ("", None, None, None, None),
        ("hello", None, None, None, "hello"),
        ("hello there", None, None, None, "hello there"),
        (r"\x16\x03\x00", None, None, None, "\x16\x03"),
        ("GET /old", "GET", "/old", None, None),
        ("GET /a b c HTTP/1.0", "GET", "/a b c", "HTTP/1.0", None),
        ("OPTIONS * HTTP/2", "OPTIONS", "*", "HTTP/2", None),
        ("CONNECT example.com:443 HTTP/1.1", "CONNECT", "example.com:443", "HTTP/1.1", None),
        ("GET http://example.com/%zz HTTP/1.1", "GET", "http://example.com/%zz", "HTTP/1.1", None),
        ("M-SEARCH /? HTTP/1.1", "M-SEARCH", "/?", "HTTP/1.1", None),
    ],
)
def test_request_lines(request_line, method, uri, protocol, junk):
    row = one_row(COMBINED.replace("GET /a?b=1 HTTP/1.1", request_line))
    has(row, method=method, uri=uri, protocol=protocol, extra=junk and {"request": junk}, status=200)


@pytest.mark.parametrize(
    ("client", "address"),
    [
        ("host.example", None),
        ("unix:", None),
        ("fe80::1%3", "fe80::1"),
        ("[2001:db8::1]", "2001:db8::1"),
        ("198.51.100.9:5000", "198.51.100.9"),
        ("10.0.0.0/8", None),
        ("unknown, 10.0.0.2, 10.0.0.1", "10.0.0.2"),
        ("10.0.0.2, 198.51.100.9, 203.0.113.1", "198.51.100.9"),
        ('"10.0.0.2, 198.51.100.9" 10.0.0.1', "198.51.100.9"),
    ],
)
def test_the_client_need_not_be_an_address(client, address):
    row = one_row(COMBINED.replace("192.0.2.1 - ann", f"{client} - -"), format="combined")
    has(row, client=client, client_ip=address, remote_user=None, extra=None)


@pytest.mark.parametrize(
    ("logged", "meant"),
    [
        (r"say \"hi\" 200", 'say "hi" 200'),
        (r"ends in \\", "ends in \\"),
        (r"\x22\xC3\xa9\t", '"é\t'),
        (r"\xe4\x00!", "\ufffd!"),
        (r"c:\dir\x2", r"c:\dir\x2"),
        ("é", "é"),
    ],
)
def test_backslash_escapes(logged, meant):
    has(one_row(f'{COMMON} "{logged}" "{logged}"'), referer=meant, user_agent=meant)


def test_dashes_and_odd_values():
    row = one_row('::1 me Ann Lee [05/Mar/2024:10:00:00 -0000] "GET / HTTP/1.1" 000 - "" "-"')
    has(row, remote_user="Ann Lee", status=0, bytes=0, referer=None, user_agent=None, extra={"ident": "me"})
    has(one_row(COMMON.replace("200 512", "- 5000000000")), status=None, bytes=5_000_000_000)
    has(one_row(COMMON.replace("ann", '""')), remote_user=None)


def test_fewer_and_more_trailing_fields():
    lines = [COMBINED, COMMON, COMBINED + ' 0.5 "a b" -', COMMON + " 77", COMBINED + " x" * 14, COMBINED, COMBINED, ""]
    extras = [row.get("extra") for row in rows_of(read_every_way("\n".join(lines), ACCESS))]
    assert extras[:4] == [None, None, {"trailing_1": "0.5", "trailing_2": "a b"}, {"trailing_1": "77"}]
    assert extras[4]["trailing_12"] == "x x x"
    has(one_row(COMBINED, format="common"), user_agent="Agent/1.0 (x; y)", extra=None)


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (COMBINED[:-5], "cut off inside a quoted value"),
        (COMBINED[:-5] + COMBINED, "expected user_agent"),
        (COMMON[:-4], "expected bytes"),
        (COMBINED.replace("05/Mar", "31/Feb"), "expected the time"),
        (COMBINED.replace(" 200 ", " OK "), "expected status"),
        ("example.com " + COMBINED.replace("ann", "-"), "does not match"),
        ("words " * 5000, "does not match"),
    ],
    ids=range(7),
)
def test_a_bad_line_is_malformed_alone(bad, reason):
    result = read_every_way(f"{COMBINED}\n{bad}\n{COMBINED}\n", ACCESS)
    assert result.rejected() == [bad.encode()] and reason in result.malformed[1] and len(result.rows[0]) == 2


@pytest.mark.parametrize("name", ["combined", "main", "traefik", "w3c", "cloudfront", "squid", "s3", "alb"])
def test_a_last_line_that_lacks_fields_is_cut_off(name):
    header, line, _ = SAMPLES[name]
    last_field = line.rindex(' "') if line.endswith('"') else max(line.rfind(" "), line.rfind("\t"))
    for size in range(1, last_field + 2):
        result = read(f"{header}{line}\n{line}\n{line[:size]}", ACCESS)
        assert list(result.malformed) == [2] and result.open_tail, line[:size]


@pytest.mark.parametrize(
    "text", ['"Agent', 'a" 200 b', 'name="a.json"&x', "back\\slash\\", 'ends in "', r"\x22"], ids=range(6)
)
def test_servers_that_do_not_escape(text):
    s3 = SAMPLES["s3"][1].replace("Agent/1.0 (x; y)", text).replace("b=1", text)
    has(one_row(s3), query=text, user_agent=text, status=200, host="example.com")
    has(one_row(SAMPLES["traefik"][1].replace("Agent/1.0 (x; y)", text)), user_agent=text, duration_ms="12")


def test_s3_operations_with_no_request():
    line = "79a5 shop [05/Mar/2024:10:00:00 +0000] -  AmazonS3 3E57 S3.EXPIRE.OBJECT a - - - - 512 - - - - -"
    has(one_row(line), client=None, remote_user="AmazonS3", method=None, status=None, bytes=0)


def test_load_balancers():
    row = one_row(ELB.replace("192.0.2.1:4586", "2001:db8::f215:50718").replace("0.0105", "-1"))
    has(row, client_ip="2001:db8::f215", duration_ms=None, host="example.com")
    assert row["extra"].items() >= {"client_port": "50718", "scheme": "https", "server_port": "443"}.items()
    tcp = one_row('2024-03-05T10:00:00Z shop 192.0.2.1:1 10.0.0.7:80 0.001 0.001 0.001 - - 82 305 "- - - " "-" - -')
    has(tcp, method=None, status=None, bytes=305)
    assert "request" not in tcp["extra"]


def test_squid_tunnels():
    row = one_row(SQUID.replace("GET http://example.com/a?b=1", "CONNECT example.com:443"))
    has(row, method="CONNECT", host="example.com", path="example.com:443")


def test_w3c_directives_change_mid_file():
    text = (
        "#Date: 2024-03-05 00:00:00\n#Fields: time c-ip cs-uri-stem sc-status x-a\n10:00:00 ::1 /a#b 200 one\n"
        "#Remark: restarted\n#Date: 2024-03-06 00:00:00\n11:00:00.5 ::1 /b 404 two\n"
        '#GMT-Offset: -0100\n#Fields:  sc-status date time CS(Referrer) x-b\n500 \t 2024-03-07  01:00:00 "a ""b""" 3\n'
    )
    result = read_every_way(text, ACCESS)
    first, second, third = rows_of(result)
    has(first, timestamp=AT, path="/a#b", extra={"x_a": "one"})
    has(second, timestamp="2024-03-06T11:00:00.500000+00:00", status=404)
    has(third, timestamp="2024-03-07T02:00:00+00:00", referer='a "b"', client=None, extra={"x_b": "3"})
    for record, row in enumerate(rows_of(result)):
        assert one_row(result.contexts[record] + result.texts[record], format="w3c") == row


def test_comments_alone_do_not_make_a_w3c_log():
    def name_of(text):
        return formats.detect(text.encode(), True, Reading()).name

    assert name_of("#Version: 1.0\n" + "# " * 100 + "\nid,name\n1,a\n") == "csv"
    assert name_of("#Software: Mail\n#Fields: day,sender\n1,a\n") == "csv"
    assert name_of("#Software: Microsoft Internet Information Services 10.0\n#Version: 1.0\n") == "w3c"


def test_iis_plus_signs_and_quotes():
    line = IIS.replace("Agent/1.0+(x;+y)", '"bot+(+http://a;++https://b+http://c)').replace("b=1", "q=a+b")
    has(one_row(line), user_agent='"bot (+http://a; +https://b http://c)', query="q=a+b")


def test_default_iis_lines_under_another_header():
    header = "#Software: Microsoft Internet Information Services 8.5\n#Fields: date time c-ip sc-status cs-uri-stem\n"
    assert one_row(header + IIS) == one_row(IIS)


def test_cloudfront_is_decoded_once_but_for_old_agents():
    header, line, _ = SAMPLES["cloudfront"]
    row = one_row(header + line.replace("%20", "%2520").replace("/a", "/a%252Fb+c%"))
    has(row, path="/a%2Fb+c%", user_agent="Agent/1.0 (x; y)")
    has(one_row(header + line.replace("(x", "%2541(x")), user_agent="Agent/1.0 %41(x; y)")


@pytest.mark.parametrize("prefix", ["", "caddy-1  | "])
def test_caddy_ignores_its_other_messages(prefix):
    started = {"level": "info", "ts": 1709632799.5, "msg": "serving initial configuration"}
    failed = CADDY | {"logger": "http.log.error"}
    result = read_every_way("".join(f"{prefix}{json.dumps(each)}\n" for each in (started, CADDY, failed)), ACCESS)
    assert result.ignored == [0, 2]
    assert rows_of(result)[0]["extra"]["request"] == {"remote_ip": "10.0.0.1", "headers": {"Accept": ["*/*"]}}


@pytest.mark.parametrize(
    ("logged", "milliseconds"),
    [
        (0.017557019, "17.557019"), (7.2e-05, "0.072"), (0, "0"), (2, "2000"), (6310000, "6.31"), ("6.31ms", "6.31"),
        ("1m32.05s", "92050"), ("1h0m0s", "3600000"), ("250µs", "0.25"), ("9ns", "0.000009"), ("soon", "soon"),
    ],
)  # fmt: skip
def test_durations_are_exact(logged, milliseconds):
    has(one_row(json.dumps(CADDY | {"duration": logged})), duration_ms=milliseconds)


def test_older_and_partial_json_logs():
    request = {"remote_addr": "[2001:db8::1]:443", "method": "GET", "uri": "/"}
    has(
        one_row(json.dumps(CADDY | {"request": request, "ts": "2024/03/05 10:00:00"})),
        client="2001:db8::1",
        timestamp=AT,
    )
    partial = {"EdgeEndTimestamp": "2024-03-05T10:00:00Z", "ClientRequestPath": "/a"}
    assert one_row(json.dumps(partial)) == {"timestamp": AT, "path": "/a", "uri": "/a"}
    as_csv = ",".join(CLOUDFLARE) + "\n" + ",".join(map(str, CLOUDFLARE.values()))
    assert one_row(as_csv) == one_row(json.dumps(CLOUDFLARE))


def test_an_unknown_format_names_the_nearest():
    line = COMBINED.replace(" 200 ", " status=200 ")
    with pytest.raises(InputError, match=r"nearest is common.* byte 68, where it expects status") as caught:
        read(f"{line}\n{line}\n")
    assert line in str(caught.value) and "192.0.2.1" not in caught.value.message


def test_detection_survives_bad_first_lines_and_waits_for_a_whole_one():
    assert formats.detect(f"{COMBINED[50:]}\n{COMBINED}\n".encode(), True, Reading()).name == "combined"
    with pytest.raises(formats.NeedMore):
        formats.detect(COMBINED.encode(), False, Reading())


@pytest.mark.parametrize(
    ("name", "hint"), [("combind", "did you mean combined"), ("%h %t", "must start with its kind")]
)
def test_unknown_format_names(name, hint):
    with pytest.raises(UsageError, match=hint):
        read(COMBINED, format=name)


@pytest.mark.parametrize("seed", range(10))
def test_any_bytes_survive_apache_escaping(seed):
    rng = random.Random(seed)
    pieces = [b'"', b"\\", b" ", b"\n", b"\0", b"\xff", "é".encode(), b"x" * 30, b'" "', b"x41", b"]"]
    values = [[b"v" + b"".join(rng.choices(pieces, k=rng.randrange(8))) for _ in "ru"] for _ in range(100)]

    def escaped(value):
        plain = {byte: chr(byte) for byte in range(32, 127)} | {34: r"\"", 92: r"\\", 10: r"\n"}
        return "".join(plain.get(byte, rf"\x{byte:02x}") for byte in value)

    text = "".join(f'{COMMON} "{escaped(referer)}" "{escaped(agent)}"\n' for referer, agent in values)
    expected = [tuple(value.decode(errors="replace").replace("\0", "") for value in pair) for pair in values]
    for level in simd_levels():
        result = read(text, select(pick("referer"), pick("user_agent")), block=rng.randint(50, 5000), level=level)
        assert result.rows[0] == expected
