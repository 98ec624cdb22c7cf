from types import SimpleNamespace

import pyarrow as pa
import pytest

from fastclick.files.convert import convert
from fastclick.options import Options


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def run(tmp_path, write):
    """Converts some text, with a built-in job or the text of one, and gives the rows of each output."""

    def run(content, job=None, **flags):
        rejects = []
        job = write("job.yaml", job) if job and ":" in job else job
        options = Options.of(job=job, **flags)
        report = convert([write("input", content)], f"{tmp_path}/out/{{name}}.arrow", options, rejects.append)
        assert report.status != "failed", report
        tables = {
            name: pa.ipc.open_file(pa.OSFile(f"{tmp_path}/out/{name}.arrow")).read_all() for name in report.outputs
        }
        first = next(iter(tables.values()), pa.table({}))
        return SimpleNamespace(
            report=report,
            rejects=rejects,
            table=first,
            rows=[tuple(row.values()) for row in first.to_pylist()],
            outputs={name: [tuple(row.values()) for row in table.to_pylist()] for name, table in tables.items()},
        )

    return run
