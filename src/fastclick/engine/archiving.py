"""The last step of `load --archive`."""

from collections.abc import Sequence

from fastclick.archive import Archive, InUse
from fastclick.engine.intake import Item
from fastclick.engine.pipeline import Rewind
from fastclick.engine.run import Run
from fastclick.errors import DatabaseError, InputError


def archive_loaded(archive: Archive, items: Sequence[Item], run: Run) -> None:
    """Files that an earlier run loaded are moved too."""
    try:
        run.pipeline.make_durable()  # the commit of --atomic is only as durable as the server's settings make it
    except Rewind:
        raise DatabaseError("the server has lost rows that it had committed; run the command again") from None
    for item in items:
        report = item.report
        if report.status == "failed" or not item.source.repeatable:
            continue
        try:
            if item.whole is None:
                raise InUse("a process has it open for writing")
            run.feeder.path = report.path
            run.report.archived += archive.take(report.path, item.whole, run.feeder.tick) is not None
        except InUse as why:
            report.message = f"not archived: {why}"
        except InputError as error:
            item.settle("failed", f"loaded, but not archived: {error}")
