import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

import pytest

from fastclick import _core
from fastclick.errors import InputError
from fastclick.sources import find

SIZE = 3 << 20


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "log"
    path.write_bytes(b"x" * SIZE)
    os.utime(path, (0, 0))
    return path


def is_mapped(path):
    with find([path])[0].open() as reader:
        return isinstance(reader.peek(100).obj, _core.MappedWindow)


def python(code, *args):
    return subprocess.run([sys.executable, "-c", code, *map(str, args)], capture_output=True, timeout=60)


def test_only_files_at_rest_are_mapped(path):
    assert is_mapped(path)
    if sys.platform == "linux":
        with path.open("ab"):
            assert not is_mapped(path)
    path.touch()
    assert not is_mapped(path)


def test_stale_views_on_other_threads_survive_truncation(path):
    with find([path])[0].open() as reader:
        view = reader.peek(SIZE)
        reader.advance(SIZE)
        reader.check()
    os.truncate(path, 5000)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: sha256(view).digest(), range(4))) == {
            sha256(b"x" * 5000 + bytes(SIZE - 5000)).digest()
        }
    with pytest.raises(InputError, match="truncated"):
        reader.check()


def test_zeros_once_seen_are_reported_though_the_file_is_whole_again(path):
    with find([path])[0].open() as reader, find([path])[0].open() as bystander:
        view, untouched = reader.peek(SIZE // 2), bystander.peek(SIZE)
        os.truncate(path, 0)
        assert view[-1] == 0
        path.write_bytes(b"x" * SIZE)
        del view
        assert reader.peek(SIZE) == untouched
        bystander.check()
        with pytest.raises(InputError, match="truncated"):
            reader.check()


@pytest.mark.parametrize("at_rest", [False, True])
@pytest.mark.parametrize("content", [b"x" * (SIZE - 1), b"y" * (SIZE + 1)], ids=["a byte shorter", "rewritten"])
def test_changes_that_cause_no_fault_are_noticed(path, at_rest, content):
    if not at_rest:
        path.touch()
    with find([path])[0].open() as reader, pytest.raises(InputError, match="truncated"):
        reader.advance(len(reader.peek(1000)))
        path.write_bytes(content)
        reader.peek(SIZE)
        reader.check()


def test_more_views_than_can_be_mapped(path):
    with find([path])[0].open() as reader:
        views = []
        for _ in range(1500):
            views.append(reader.peek(10))
            reader.advance(10)
        assert b"".join(views) == b"x" * 15_000


@pytest.mark.parametrize("fault", ["other[-1]", "os.kill(os.getpid(), signal.SIGBUS); time.sleep(30)"])
def test_other_bus_errors_reach_the_earlier_handler(path, fault):
    code = f"""
import faulthandler, mmap, os, resource, signal, sys, time
from fastclick.sources import find
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
first = find(sys.argv[1:])[0].open().peek(100)
faulthandler.enable()
view = find(sys.argv[1:])[0].open().peek(100_000)
other = mmap.mmap(os.open(sys.argv[1], os.O_RDONLY), 0, prot=mmap.PROT_READ)
os.truncate(sys.argv[1], 0)
print(view[-1], flush=True)
{fault}
"""
    result = python(code, path)
    assert (result.returncode, result.stdout) == (-signal.SIGBUS, b"0\n")
    assert b"Bus error" in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_resident_memory_stays_flat_while_views_are_held(path):
    os.truncate(path, 128 << 20)
    os.utime(path, (0, 0))
    code = """
import re, sys, zlib
from fastclick.sources import find
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
before, views = peak(), []
with find(sys.argv[1:])[0].open() as reader:
    while view := reader.peek(4 << 20):
        zlib.crc32(view)
        views.append(view)
        reader.advance(len(view))
print(peak() - before)
"""
    assert int(python(code, path).stdout) < 20_000
