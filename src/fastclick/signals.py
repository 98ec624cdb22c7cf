"""How a process of ours takes Ctrl-C and SIGTERM."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def as_interruptions() -> Iterator[None]:
    """Both raise KeyboardInterrupt during the work. After it they end the process, as nothing would catch that."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        for number in signal.SIGTERM, signal.SIGINT:
            if signal.getsignal(number) is signal.default_int_handler:
                signal.signal(number, signal.SIG_DFL)
