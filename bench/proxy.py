"""A proxy that delays traffic to the server, without limiting its bandwidth."""

import asyncio
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fastclick.postgres.private import PORT

SOCKET = f".s.PGSQL.{PORT}"
IN_FLIGHT_BYTES = 16 << 20  # as a well-tuned TCP window


async def _relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    loop = asyncio.get_running_loop()
    in_flight = 0

    def deliver(data: bytes) -> None:
        nonlocal in_flight
        in_flight -= len(data)
        if not writer.is_closing():
            writer.write(data)

    with suppress(ConnectionError):
        while data := await reader.read(1 << 20):
            in_flight += len(data)
            loop.call_later(delay, deliver, data)
            while in_flight > IN_FLIGHT_BYTES:
                await asyncio.sleep(delay / 10)
            await writer.drain()
    loop.call_later(delay, writer.close)


@contextmanager
def delayed(server_folder: Path, round_trip: float) -> Iterator[str]:
    """Yields a folder to use as the host. It is private, as the server's own is."""

    async def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_unix_connection(server_folder / SOCKET, limit=1 << 20)
        await asyncio.gather(_relay(reader, far_writer, round_trip / 2), _relay(far_reader, writer, round_trip / 2))

    with tempfile.TemporaryDirectory() as folder, asyncio.Runner() as runner:
        loop = runner.get_loop()
        listener = runner.run(asyncio.start_unix_server(connect, Path(folder) / SOCKET, limit=1 << 20))
        thread = threading.Thread(target=loop.run_forever)
        thread.start()
        try:
            yield folder
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            listener.close()
