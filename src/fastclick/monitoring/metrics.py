"""Prometheus metrics: a text file for a run that ends, and an endpoint for one that does not."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import get_args

from prometheus_client import CollectorRegistry, Gauge, ProcessCollector, start_http_server, write_to_textfile
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector

from fastclick.errors import FastclickError, UsageError
from fastclick.report import FileStatus, Health, Report

LAST_SUCCESS = "fastclick_last_success_timestamp_seconds"


def write_file(path: Path, report: Report) -> None:
    """Replaces the file in one step. Its name is a label, which keeps several jobs apart in one collector."""
    registry, now = CollectorRegistry(), time.time()

    def gauge(name: str, help: str, values: dict[tuple[str, ...], float], *labels: str) -> None:
        metric = Gauge(name, help, ["load", *labels], registry=registry)
        for key, value in values.items():
            metric.labels(path.stem, *key).set(value)

    succeeded, files = report.status != "failed", Counter(file.status for file in report.files)
    gauge(LAST_SUCCESS, "When a run last succeeded.", {(): now if succeeded else _last_success(path)})
    gauge("fastclick_last_run_timestamp_seconds", "When the last run ended.", {(): now})
    gauge("fastclick_last_run_success", "Whether it succeeded.", {(): succeeded})
    gauge("fastclick_last_run_duration_seconds", "How long it took.", {(): report.seconds})
    gauge("fastclick_last_run_records", "Its records.", _records(report), "outcome")
    gauge("fastclick_last_run_rows", "Its rows.", _rows(report), "table", "action")
    gauge("fastclick_last_run_files", "Its files.", {(each,): files[each] for each in get_args(FileStatus)}, "status")
    gauge("fastclick_last_run_archived_files", "The files that it archived.", {(): report.archived})
    try:
        write_to_textfile(str(path), registry)
    except OSError as error:
        raise FastclickError(f"cannot write the metrics to {path}: {error.strerror}") from error


@contextmanager
def serving(address: str, report: Report, health: Health) -> Iterator[str]:
    """Gives the endpoint's URL."""
    host, _, port = address.rpartition(":")
    if not (port.isascii() and port.isdigit() and int(port) < 1 << 16):
        raise UsageError(f"--metrics expects PORT or HOST:PORT, and got {address!r}")
    registry, host = CollectorRegistry(), host or "127.0.0.1"
    registry.register(_Live(report, health))
    ProcessCollector(registry=registry)
    try:
        server, _ = start_http_server(int(port), host.strip("[]"), registry)
    except OSError as error:
        raise FastclickError(f"cannot serve metrics on {host}:{port}: {error.strerror}") from error
    with server:
        try:
            yield f"http://{host}:{server.server_port}/metrics"
        finally:
            server.shutdown()


class _Live(Collector):
    def __init__(self, report: Report, health: Health) -> None:
        self._report, self._health = report, health

    def collect(self) -> Iterator[Metric]:
        report, health = self._report, self._health
        for name, labels, values in (
            ("records", ["outcome"], _records(report)),
            ("rows", ["table", "action"], _rows(report)),
        ):
            counter = CounterMetricFamily(f"fastclick_{name}", f"Committed {name}.", labels=labels)
            for key, value in values.items():
                counter.add_metric(key, value)
            yield counter
        yield CounterMetricFamily("fastclick_archived_files", "Files moved to the archive.", report.archived)
        yield GaugeMetricFamily("fastclick_last_poll_timestamp_seconds", "Stands still in an outage.", health.polled_at)
        yield GaugeMetricFamily("fastclick_watched_files", "Files that match.", health.files)
        yield GaugeMetricFamily("fastclick_failing_files", "Those that cannot be loaded or archived.", health.failing)
        yield GaugeMetricFamily("fastclick_unread_bytes", "Stored bytes that wait for their turn.", health.unread_bytes)


def _records(report: Report) -> dict[tuple[str, ...], float]:
    return {("written",): report.written, ("filtered",): report.filtered, ("rejected",): report.rejected}


def _rows(report: Report) -> dict[tuple[str, ...], float]:
    outputs = list(report.outputs.items())  # another thread may be adding one
    return {(table, action): count for table, counts in outputs for action, count in vars(counts).items()}


def _last_success(path: Path) -> float:
    with suppress(OSError, ValueError):
        for family in text_string_to_metric_families(path.read_text()):
            if family.name == LAST_SUCCESS and family.samples:
                return family.samples[0].value
    return 0
