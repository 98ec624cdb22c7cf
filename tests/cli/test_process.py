"""How the command starts and ends."""

import signal
import subprocess
import sys

import pytest

COMMAND = "import sys; sys.argv[1:] = ['--help']; from fastclick.cli import main; main()"
WORKER = (
    "import pickle, runpy, unittest.mock\n"
    "pickle.load = unittest.mock.Mock(side_effect=KeyboardInterrupt)\n"
    "runpy.run_module('fastclick.web.worker', run_name='__main__')"
)


def at_exit(statement, program):
    code = f"import atexit, signal, sys\natexit.register(lambda: {statement})\n{program}"
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("program", [COMMAND, WORKER], ids=["command", "worker"])
def test_a_signal_after_the_work_gives_no_traceback(program, number):
    ended = at_exit(f"signal.raise_signal({number:d})", program)
    assert (ended.returncode, ended.stderr) == (-number, "")


def test_help_imports_nothing_heavy():
    ended = at_exit("print(*sys.modules, file=sys.stderr)", COMMAND)
    assert {"typer", "numpy", "pyarrow", "psycopg", "rich", "yaml"} & set(ended.stderr.split()) == {"typer"}
