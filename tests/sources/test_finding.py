import os
import random

import pytest

from fastclick.errors import FastclickError, InputError, UsageError
from fastclick.sources import find


@pytest.fixture
def make(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(*names):
        for name in random.Random(1).sample(names, len(names)):
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(name)

    return make


def found(*patterns):
    return [os.path.relpath(source.path) for source in find(patterns)]


@pytest.mark.parametrize(
    "names",
    [
        ["access.log.10.gz", "access.log.2.gz", "access.log.1", "access.log.0", "access.log"],
        ["a.log.2.gz", "b.log.2.gz", "a.log.1", "b.log.1", "a.log", "b.log"],
        ["access.log-20240229.gz", "access.log-20240301", "access.log"],
        ["access.log.1709251200", "access.log.1709337600", "access.log"],
        ["clicks.2023.gz", "clicks.2024.gz"],
        ["dump.001", "dump.002"],
        ["part-2.csv", "part-10.csv"],
        ["2024/9/z.log", "2024/10/a.log"],
    ],
)
def test_the_oldest_file_comes_first(make, names):
    make(*names)
    assert found(".") == found("*") == found("**") == names


def test_named_files_keep_their_order_and_count_once(make):
    make("a", "b", "c")
    assert found("c", "a", "*") == ["c", "a", "b"]


def test_folders_leave_out_hidden_files_pipes_and_linked_folders(make):
    make("logs/a", "logs/deep/b", "logs/.a.swp", "logs/.git/c", "other")
    os.mkfifo("logs/pipe")
    os.symlink("..", "logs/loop")
    os.symlink("../other", "logs/link")
    os.symlink("nothing", "logs/broken")
    assert found("logs") == ["logs/a", "logs/deep/b", "logs/link"]
    assert found("logs/.a.swp") == ["logs/.a.swp"]


def test_globs_and_names_that_look_like_them(make):
    make("a[1].log", "a1.log", "x/y/b.log", "x/c.txt")
    assert found("a[1].log") == ["a[1].log"]
    assert found("a[0-9].log") == ["a1.log"]
    assert found("x/**/*.log") == ["x/y/b.log"]


def test_a_parent_of_a_link_is_the_real_parent(make):
    make("real/inner/x", "real/a", "a")
    os.symlink("real/inner", "link")
    assert found("link/../a") == ["real/a"]


@pytest.mark.parametrize("pattern", ["missing", "*.none", "empty", ""])
def test_matching_nothing_is_an_error(make, pattern):
    make("a")
    os.mkdir("empty")
    with pytest.raises(FastclickError, match="no file matches"):
        find(["a", pattern])
    assert len(find(["a", pattern], missing_ok=True)) == 1


@pytest.mark.parametrize("url", ["https://me:secret@logs.example/a", "s3://key:secret@bucket/a", "s3://k:se/cret@b/a"])
def test_urls_with_credentials_are_refused_unquoted(url):
    with pytest.raises(UsageError) as caught:
        find([url])
    assert "cret" not in str(caught.value)


def test_opening_a_rotated_path_describes_the_new_file(make):
    make("log")
    (source,) = find(["log"])
    before = source.signature
    os.rename("log", "log.1")
    assert find(["log.1"])[0].signature == before
    with pytest.raises(InputError, match="No such file"):
        source.open()
    with open("log", "w") as file:
        file.write("newer")
    with source.open() as reader:
        assert reader.peek(99) == b"newer"
    assert source.size == 5 and before != source.signature == find(["log"])[0].signature


@pytest.mark.skipif(not os.path.exists("/proc/self/fd"), reason="needs /proc")
def test_only_a_writer_counts_as_one(make):
    make("read", "untouched", "written")
    with open("read"), open("written", "a"):
        assert [source.has_writer() for source in find(["."])] == [False, False, True]
    assert not find(["written"])[0].has_writer()
