import bz2
import gzip
import io
import lzma
import os
import random
import threading
import zipfile
from compression import zstd

import pytest

from fastclick.errors import InputError, UsageError
from fastclick.sources import compression, find

SMALL = random.Random(1).randbytes(2000).hex().encode()
LARGE = random.Random(2).randbytes(1_200_000).hex().encode()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def gzipped(content):
    buffer = io.BytesIO()
    with gzip.GzipFile("a name in the header", "wb", 1, buffer) as file:
        file.write(content)
    return buffer.getvalue()


STREAMS = {
    "gzip": gzipped,
    "zstd": lambda content: zstd.compress(content, options={zstd.CompressionParameter.checksum_flag: 1}),
    "bzip2": lambda content: bz2.compress(content, 1),
    "xz": lambda content: lzma.compress(content, preset=0),
}
PACKERS = STREAMS | {"zip": lambda content: zipped({"a.log": content}), "plain": bytes}


def drain(reader):
    """Reads in uneven steps, and looks at the views only after the reader is closed."""
    sizes, views = random.Random(3), []
    with reader:
        while view := reader.peek(size := sizes.choice([1, 700, 70_000, 1_100_000])):
            assert len(view) == size or len(reader.peek(2 * size)) == len(view)
            views.append(view[: sizes.randint(1, len(view))])
            reader.advance(len(views[-1]))
    reader.check()
    return b"".join(views)


@pytest.fixture
def opened(tmp_path):
    def opened(stored, encoding=None, at_rest=True):
        path = tmp_path / "input"
        path.write_bytes(stored)
        if at_rest:
            os.utime(path, (0, 0))
        return find([path])[0].open(encoding)

    return opened


@pytest.mark.parametrize("content", [b"", SMALL, LARGE], ids=["empty", "small", "large"])
@pytest.mark.parametrize("kind", PACKERS)
def test_content_is_the_same_however_stored(opened, kind, content):
    stored = PACKERS[kind](content)
    reader = opened(stored)
    assert drain(reader) == content
    assert reader.compressed == (kind != "plain")
    assert reader.stored_share * len(content) == pytest.approx(len(stored) * bool(content), abs=200)


@pytest.mark.parametrize("kind", STREAMS)
def test_every_member_is_read_wherever_the_pieces_are_cut(kind):
    pack = STREAMS[kind]
    stored = pack(SMALL) + pack(b"") + bytes(8) + pack(b"z" * 5000) + pack(b"end") + bytes(4)
    for size in [*range(1, 40), len(stored)]:
        pieces = (stored[at : at + size] for at in range(0, len(stored), size))
        inflated = list(compression.inflate(kind, pieces, 100))
        assert b"".join(inflated) == SMALL + b"z" * 5000 + b"end"
        assert max(map(len, inflated)) <= 100


@pytest.mark.parametrize("kind", STREAMS)
def test_a_cut_anywhere_in_a_later_member_is_noticed(kind):
    member = STREAMS[kind](SMALL[:300])
    for size in range(1, len(member)):
        with pytest.raises(InputError, match=kind):
            list(compression.inflate(kind, iter([member + member[:size]]), 100))


@pytest.mark.parametrize("kind", [*STREAMS, "zip"])
def test_a_flipped_byte_never_changes_the_content_silently(opened, kind):
    member = PACKERS[kind](SMALL[:200])
    first, expected = (b"", SMALL[:200]) if kind == "zip" else (member, SMALL[:200] * 2)
    for at in range(0 if first else 4, len(member)):
        damaged = bytearray(member)
        damaged[at] ^= 0x55
        try:
            assert drain(opened(first + damaged)) == expected
        except InputError as error:
            assert kind in str(error)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA, zipfile.ZIP_ZSTANDARD])
def test_every_method_of_zip_is_read_and_its_damage_is_named(opened, method):
    stored = zipped({"a.log": SMALL}, method)
    assert drain(opened(stored)) == SMALL
    for at in range(stored.index(b"a.log") + 5, 120):
        damaged = bytearray(stored)
        damaged[at] ^= 0x55
        try:
            assert drain(opened(damaged)) == SMALL
        except InputError as error:
            assert "zip" in str(error)


@pytest.mark.parametrize("kind", ["gzip", "zip"])
def test_a_failure_never_turns_into_an_end(opened, kind):
    with opened(PACKERS[kind](LARGE)[:-2000]) as reader:
        for _ in range(2):
            with pytest.raises(InputError, match="cut off"):
                reader.peek(len(LARGE) + 1)


def test_text_after_the_last_member_is_not_dropped(opened):
    with pytest.raises(InputError, match="gzip"):
        drain(opened(gzipped(SMALL) + b"a line appended by mistake\n"))


def test_zstd_may_start_with_a_skippable_frame(opened):
    assert drain(opened(b"\x50\x2a\x4d\x18\x04\0\0\0abcd" + zstd.compress(SMALL))) == SMALL


def test_text_that_starts_like_a_magic_number_is_text(opened):
    assert drain(opened(b"BZh9,PK\n")) == b"BZh9,PK\n"


def test_a_zip_made_on_macos_has_one_file(opened):
    assert drain(opened(zipped({"d/": "", "d/a.csv": SMALL, "__MACOSX/d/._a.csv": "x", ".DS_Store": "x"}))) == SMALL


@pytest.mark.parametrize(
    ("names", "message"),
    [(["a.csv", "b.csv"], "2 files"), ([], "0 files"), (["xl/workbook.xml"], "spreadsheet")],
)
def test_other_zips_are_explained(opened, names, message):
    with pytest.raises(InputError, match=message):
        drain(opened(zipped(dict.fromkeys(names, "x"))))


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252", "gb18030", "UTF8"])
@pytest.mark.parametrize("kind", ["plain", "gzip"])
def test_transcoding(opened, kind, encoding):
    text = "café € 12\n" * 130_000
    assert drain(opened(PACKERS[kind](text.encode(encoding)), encoding)) == text.encode()


def test_text_in_another_encoding_than_named(opened):
    with pytest.raises(InputError, match="--encoding"):
        drain(opened(b"\x81", "cp1252"))
    assert drain(opened(b"\x81", "utf-8")) == b"\x81"  # left for scrubbing


@pytest.mark.parametrize("name", ["klingon", "hex", ""])
def test_unknown_encodings(opened, name):
    with pytest.raises(UsageError, match="--encoding"):
        opened(b"a", name)


@pytest.mark.parametrize("at_rest", [False, True])
def test_a_file_is_read_to_the_size_it_had_when_opened(opened, tmp_path, at_rest):
    reader = opened(LARGE, at_rest=at_rest)
    with (tmp_path / "input").open("ab") as file:
        file.write(b"more")
    assert drain(reader) == LARGE


def piped(tmp_path, stored):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[stored], daemon=True).start()
    return find([tmp_path / "pipe"])[0]


@pytest.mark.parametrize("kind", ["plain", "gzip"])
def test_a_named_pipe(tmp_path, kind):
    source = piped(tmp_path, PACKERS[kind](LARGE))
    assert (source.repeatable, source.size, source.signature) == (False, None, None)
    assert drain(source.open()) == LARGE


def test_standard_input(cli):
    assert cli("convert", "-", "-o", "-", input=gzipped(b'{"a":"x"}\n')).stdout.startswith('{"a":"x"')


def test_a_zip_in_a_pipe_is_explained(tmp_path):
    with pytest.raises(InputError, match="name the file"):
        drain(piped(tmp_path, PACKERS["zip"](SMALL)).open())


@pytest.mark.parametrize("kind", ["plain", "gzip", "zip"])
def test_closing_early_leaves_no_thread_or_descriptor(opened, kind):
    before = set(threading.enumerate()), set(os.listdir("/dev/fd"))
    with opened(PACKERS[kind](LARGE)) as reader:
        assert reader.peek(10) == LARGE[:10]
    del reader
    assert set(threading.enumerate()) <= before[0] and set(os.listdir("/dev/fd")) <= before[1]
