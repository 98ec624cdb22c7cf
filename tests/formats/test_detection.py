import io
import random
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet
import pytest
from blockwise import read, simd_levels

from fastclick import _core, formats
from fastclick.errors import InputError
from fastclick.options import Reading


def detect(text, final=True):
    return formats.detect(text.encode() if isinstance(text, str) else text, final, Reading())


@pytest.mark.parametrize(
    "text, name, record, count",
    [
        ('{"a":1}\n{"a":2}\n', "ndjson", ".", 2),
        ('tail":1}\n{"a":1}\n{"a":2}\n', "ndjson", ".", 3),
        ('{"a":[{"b":\n{"a":1}\n', "ndjson", ".", 2),
        ('{"id":1,"items":[{"a":1},{"a":2}]}\n', "ndjson", ".", 1),
        ('{"user":1,"items":[{"a":1}]}\n{"user":2}\n', "ndjson", ".", 2),
        ('{"user":1,"tags":[{"a":1},{"a":2}]}', "ndjson", ".", 1),
        ('{"id":1,"items":[{"a":1},{"a"', "ndjson", ".", 1),
        ('{\n"user":1,"items":[{"a":1}]}\n{\n"user":2}', "json", ".", 2),
        ("[]", "json", ".", 0),
        ('[{"a":1}]\n[{"a":2}]', "json", ".", 2),
        ('{"data":[]}', "json", "data", 0),
        ('{"anything":[{"a":1},{"a":2}]}', "json", "anything", 2),
        ('{"errors":[{"a":1}],"results":[{"a":1},{"a":2}],"page":1}', "json", "results", 2),
        ('{"Records":[{"a":1},{"a":2}]}\n{"Records":[{"a":3}]}', "json", "Records", 3),
        ('{\n"ok":true,"response":{"data":[{"a":1},{"a":oops},{"a":2}]}}', "json", "response/data", 3),
        ("<logs><made>today</made><click id='1'/></logs>", "xml", "/logs/!made", 1),
        ("<log id='1'><tag a='1'/><tag a='2'/></log>" * 2, "xml", "/*", 2),
        ("<r>" + "".join(f"<c{n}>1</c{n}>" for n in range(1200)) + "</r>", "xml", "/*", 1),
        ("<logs/>", "xml", "/logs/*", 0),
        ('<logs><click id="1"/></logs>', "xml", "/logs/*", 1),
        ('<batch id="7"><click id="1"/></batch>', "xml", "/batch/*", 1),
        ('<click id="1"/>', "xml", "/*", 1),
        ("<click><id>1</id><tags><tag a='1'/><tag a='2'/></tags></click>", "xml", "/*", 1),
        ("<order><n>1</n><line a='1'/><line a='2'/></order>" * 2, "xml", "/*", 2),
        ("<order><line a='1'/><line a='2'/></order>" * 3, "xml", "/*", 3),
        ("<logs><click id='1'/><click id='2'/></logs>" * 2, "xml", "/logs/*", 4),
        ("<dblp><book key='1'/><article key='2'/><article key='3'/><www key='4'/></dblp>", "xml", "/dblp/*", 4),
        ("<wiki><siteinfo><n>x</n></siteinfo><page><id>1</id></page></wiki>", "xml", "/wiki/!siteinfo", 1),
        ("<x><made>today</made><r a='1'/><r a='2'/><made a='3'/></x>", "xml", "/x/!made", 3),
        ("<feed><id>f</id><title>t</title>" + "<entry><n>1</n></entry>" * 3 + "</feed>", "xml", "/feed/!id|title", 3),
        ("<rss><channel><title>t</title><item a='1'/><item a='2'/></channel></rss>", "xml", "/rss/channel/!title", 2),
        ("<reply><ok>1</ok><clicks><click a='1'/></clicks></reply>", "xml", "/reply/clicks/*", 1),
    ],
)
def test_finds_the_records(text, name, record, count):
    format = detect(text)
    assert (format.name, format.reading.record, len(read(text).texts)) == (name, record, count)
    assert formats.detect(text.encode(), True, format.reading) == format


def test_a_huge_list_holds_the_records_and_a_large_one_may_be_part_of_one():
    large = '{"user":1,"stuff":[' + '{"a":1},' * 40_000
    with pytest.raises(formats.NeedMore):
        detect(large, final=False)
    assert detect(large + '{}]}\n{"user":2}\n', final=False).name == "ndjson"
    assert detect(large + '{"a":1},' * 300_000, final=False).reading.record == "stuff"


@pytest.mark.parametrize("text", ["", "\ufeff", " \r\n\n", "\0" * 100])
def test_a_blank_file_has_no_records(text):
    assert read(text).texts == []
    with pytest.raises(formats.NeedMore):
        detect(text, final=False)


def test_first_record_end():
    text = b'[{"a":"' + b"x" * 5000 + b'"}, {"a":2}]'
    format = detect(text)
    assert format.first_record_end(text, True) == 5009
    assert format.first_record_end(text[:4000], False) is None


def tar_file(out):
    with tarfile.open(fileobj=out, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("access.log"))


def zip_of(members):
    def write(out):
        with zipfile.ZipFile(out, "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)

    return write


@pytest.mark.parametrize(
    "write, named",
    [
        (tar_file, "tar archive"),
        (zip_of({"[Content_Types].xml": "<Types/>", "xl/workbook.xml": "<workbook/>"}), "xlsx"),
        (zip_of({"mimetype": "application/vnd.oasis.opendocument.spreadsheet"}), "ods"),
        (lambda out: out.write(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600)), "xls"),
        (lambda out: pyarrow.parquet.write_table(pa.table({"a": [1]}), out), "Parquet"),
        (lambda out: out.write(random.Random(1).randbytes(5000)), "binary"),
        (lambda out: out.write("id,name\n1,x\n".encode("utf-16")), "--encoding utf-16"),
        (lambda out: out.write("id,name,more\n".encode("utf-16-le")), "--encoding utf-16"),
        (lambda out: out.write(b"<!DOCTYPE html>\n<html><head></head></html>"), "web page"),
        (lambda out: out.write(b'// exported\n[{"a": 1}]'), "first line that is not JSON"),
    ],
)
def test_other_files_are_named(write, named):
    out = io.BytesIO()
    write(out)
    with pytest.raises(InputError, match=named):
        detect(out.getvalue())


@pytest.mark.parametrize("declared, used", [("ISO-8859-1", "ISO-8859-1"), ("utf-8", None), ("UTF-16", None)])
def test_declared_encoding(declared, used):
    assert formats.declared_encoding(memoryview(f"<?xml version='1.0' encoding='{declared}'?>".encode())) == used


@pytest.mark.parametrize("head", [b'<?xml version="1.0" encoding="base64"?>', "<d/>".encode("utf-32")])
def test_an_unusable_encoding_names_the_flag(head):
    with pytest.raises(InputError, match="--encoding"):
        formats.declared_encoding(head)


@pytest.mark.parametrize("level", simd_levels())
def test_count_lines(level):
    chosen, data = _core.simd_level(), bytes(random.Random(2).choices(b"\n\x8aab", k=5000))
    _core.use_simd(level)
    sizes = [0, 1, 63, 64, 65, 2048, 2049, 5000]
    counts = [_core.count_lines(data[:size]) for size in sizes]
    _core.use_simd(chosen)
    assert counts == [data.count(b"\n", 0, size) for size in sizes]
