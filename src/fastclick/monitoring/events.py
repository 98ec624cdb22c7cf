"""Events go to the logger `fastclick`, each with a name and fields beside its message."""

import json
import logging
from datetime import UTC, datetime

log = logging.getLogger("fastclick")


def tell(level: int, event: str, message: str, **fields: object) -> None:
    text = f"{fields['path']}: {message}" if "path" in fields else message
    log.log(level, "%s", text, extra={"event": event, "fields": fields})


def json_line(level: int, event: str, message: str, **fields: object) -> str:
    time = datetime.now(UTC).isoformat(timespec="milliseconds")
    return json.dumps(
        {"time": time, "level": logging.getLevelName(level).lower(), "event": event, "message": message, **fields}
    )
