"""JSON and XML documents through the whole load: their ends, and their rejects, differ from those of lines."""

import json

import pytest

FIELDS = {"timestamp": "2024-03-05T10:00:00Z", "affiliate_id": "a1"}
ATTRIBUTES = " ".join(f'{name}="{value}"' for name, value in FIELDS.items())


def json_document(ids):
    return json.dumps({"page": 1, "data": [{"id": id, **FIELDS} for id in ids]})


def xml_document(ids):
    return "<logs>" + "".join(f'<click id="{id}" {ATTRIBUTES}/>' for id in ids) + "</logs>"


def loaded(db):
    return [id for (id,) in db.execute("select click_id from affiliate_clicks order by 1")]


@pytest.mark.parametrize("document, ending", [(json_document, "]}"), (xml_document, "</logs>")])
def test_a_cut_off_document_is_reported_and_can_be_finished(cli, db, tmp_path, document, ending):
    path = tmp_path / "clicks"
    path.write_text(document("12").removesuffix(ending))
    cli("load", path, exit=3)
    assert "cut off" in db.execute("select reason from fastclick.rejects").fetchone()[0]
    assert loaded(db) == ["1", "2"]
    path.write_text(document("123"))
    assert json.loads(cli("load", path, "--json").stdout)["records"] == 1
    assert loaded(db) == ["1", "2", "3"]


@pytest.mark.parametrize("document", [json_document, xml_document])
def test_a_rejected_record_is_retried_without_its_document(cli, db, tmp_path, document):
    db.execute("create table affiliate_clicks (click_id text primary key check (click_id <> '2'), timestamp date)")
    (tmp_path / "clicks").write_text(document("123"))
    cli("load", "clicks", exit=3)
    db.execute("alter table affiliate_clicks drop constraint affiliate_clicks_click_id_check")
    cli("rejects", "--retry")
    assert loaded(db) == ["1", "2", "3"]


def test_a_file_that_failed_at_doubtful_damage_goes_on_once_mended(cli, db, tmp_path):
    records = [f"<r><id>{id}</id><l><r><id>0</id></r></l></r>" for id in range(1, 9001)]
    path, whole = tmp_path / "a.xml", f"<d>{''.join(records)}</d>"
    db.execute("create table t (id int)")
    path.write_text(whole.replace("<id>8990</id>", "<id>8990"))
    failed = cli("load", path, "--table", "t", exit=1, env={"FASTCLICK_SPAN_BYTES": "50000"})
    assert f"at byte {whole.index(records[8989]):,} is damaged" in failed.stderr
    path.write_text(whole)
    assert "resumed" in cli("load", path, "--table", "t", "--json").stdout
    assert db.execute("select count(*), count(distinct id), min(id) from t").fetchone() == (9000, 9000, 1)
