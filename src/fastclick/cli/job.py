"""`fastclick job`"""

from itertools import takewhile
from typing import Annotated

import typer

lazy from fastclick.jobs.jobfile import built_in_names, built_in_text, load_job


def job(
    name: Annotated[str | None, typer.Argument(help="A built-in job to print, or a job file to check.")] = None,
) -> None:
    """List or print the built-in jobs, or check a job file."""
    if name is None:
        for each in built_in_names():
            opening = takewhile(lambda line: line.startswith("#"), built_in_text(each).splitlines())
            print(f"{each:10}{' '.join(line[2:] for line in opening).partition('. ')[0].removesuffix('.')}")
    elif (source := load_job(name)).built_in:
        print(built_in_text(name), end="")
    else:
        print(f"{name} has no mistakes; it writes {', '.join(dict.fromkeys(each.name for each in source.job.outputs))}")
