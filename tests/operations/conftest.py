import pytest
from backfill_logs import Site


@pytest.fixture
def logs(tmp_path):
    (folder := tmp_path / "logs").mkdir()
    return folder


@pytest.fixture
def site(tmp_path, dsn, db):
    return Site(tmp_path, dsn, db)
