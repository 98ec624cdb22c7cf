"""Reports failures to Sentry. Messages may quote the input or a setting, so no event holds one."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from fastclick.errors import FastclickError, UsageError, missing_extra
from fastclick.monitoring.events import log

# Fields of events that never hold text from the input.
_SAFE_FIELDS = ("path", "run", "failed_files")


@contextmanager
def reporting(dsn: str, command: str) -> Iterator[None]:
    """Sends the errors that are logged inside, and a crash."""
    try:
        import sentry_sdk
        from sentry_sdk.utils import BadDsn
    except ImportError:
        raise missing_extra("reporting to Sentry", "sentry") from None
    try:
        sentry_sdk.init(
            dsn,
            release=_release(),
            default_integrations=False,  # they would add the command line and the log
            auto_enabling_integrations=False,
            data_collection={"stack_frame_variables": False, "user_info": False},
            attach_stacktrace=False,
            auto_session_tracking=False,
            before_send=_without_messages,
        )
    except BadDsn, ValueError:
        raise UsageError("FASTCLICK_SENTRY_DSN is not a Sentry DSN") from None

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            event, fields = vars(record)["event"], vars(record)["fields"]
            extras = {name: fields[name] for name in _SAFE_FIELDS if name in fields}
            sentry_sdk.capture_message(f"fastclick {command}: {event.replace('_', ' ')}", "error", extras=extras)

    log.addHandler(handler := Handler(logging.ERROR))
    try:
        yield
    except FastclickError:
        raise
    except Exception as error:
        sentry_sdk.capture_exception(error)
        raise
    finally:
        log.removeHandler(handler)
        sentry_sdk.get_client().close(timeout=5)


def _without_messages(event: Any, hint: Any) -> Any:
    for exception in event.get("exception", {}).get("values", ()):
        exception["value"] = ""
    return event


def _release() -> str:
    try:
        return f"fastclick@{version('fastclick')}"
    except PackageNotFoundError:
        return "fastclick"
