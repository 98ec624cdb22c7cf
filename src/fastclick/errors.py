"""The failures that users are told about. Anything else is a bug and keeps its traceback."""

lazy from fastclick.report import Report


class FastclickError(Exception):
    """The work failed; the message says where, what was expected and what was found."""

    exit_code = 1


class UsageError(FastclickError):
    """The options or the job file are wrong."""

    exit_code = 2


def missing_extra(purpose: str, extra: str) -> UsageError:
    return UsageError(f"{purpose} needs the extra `{extra}`: in fastclick's folder, run pip install '.[{extra}]'")


class InputError(FastclickError):
    """One source cannot be read. Other sources are not affected.

    `excerpt` holds any text taken from the input, apart from the message, so that a job with
    `keep_raw: false` can leave it out.
    """

    def __init__(self, message: str, excerpt: str = "") -> None:
        super().__init__(f"{message}: {excerpt}" if excerpt else message)
        self.message = message


class DatabaseError(FastclickError):
    """The server cannot be reached, or its schema or privileges do not allow the work."""


class Outage(DatabaseError):
    """The server stayed away for longer than a load waits."""


class LoadError(FastclickError):
    """A run failed, or one of its files did. `report` says what was loaded all the same."""

    def __init__(self, report: Report) -> None:
        super().__init__(report.failure)
        self.report = report

    def __reduce__(self) -> tuple[type[LoadError], tuple[Report]]:
        # Process pools and task queues pickle what a load raises.
        return type(self), (self.report,)
