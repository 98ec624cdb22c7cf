import subprocess
import sys

import pytest

from fastclick import UsageError
from fastclick.jobs import declared_outputs
from fastclick.jobs.binder import MATCHING_JOBS
from fastclick.jobs.jobfile import built_in_names, built_in_text, load_job, parse_job
from fastclick.options import Options


def mistakes(text):
    with pytest.raises(UsageError) as raised:
        parse_job("j.yaml", text.encode())
    return str(raised.value).splitlines()


@pytest.mark.parametrize("name", built_in_names())
def test_a_built_in_job_is_valid_and_equals_its_copy(name):
    assert parse_job("copy.yaml", built_in_text(name).encode()).job == load_job(name).job
    assert (name in MATCHING_JOBS) == bool(load_job(name).job.match)


@pytest.mark.parametrize("name", built_in_names())
def test_a_jobs_outputs_are_known_with_no_input(name):
    declared = declared_outputs(Options.of(job=name), None)
    assert [(each.name, list(each.key)) for each in declared] == [
        (each.name, list(each.key)) for each in load_job(name).job.outputs
    ]


def test_all_mistakes_come_at_once_with_line_and_nearest_name():
    found = mistakes("""zone: Europe/Pariss
read: {delimeter: ";"}
outputs:
- name: a
  on_conflict: skipp
  colums: {}
  columns:
    x: {form: y}
    y: {apply: lowr}
    z: {type: bigitn}
    w: {sql: 1 +}
    w: v
    u: {apply: {truncate_time: hours}}
    t: {text: {id}}
- name: b
  parent: aa
""")
    expected = [
        (1, "'Europe/Paris'"), (2, "'delimiter'"), (5, "'skip'"), (6, "'columns'"), (8, "'from'"), (9, "'lower'"),
        (10, "'bigint'"), (11, "syntax"), (12, "twice"), (13, "'hour'"), (14, "quotes"), (16, "'a'"),
    ]  # fmt: skip
    assert len(found) == len(expected), found
    for text, (line, hint) in zip(found, expected, strict=True):
        assert text.startswith(f"j.yaml, line {line}: ") and hint in text, text


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("", "'outputs' is missing"),
        ("- a", "keys with values"),
        ("outputs: a", "a list"),
        ("outputs: []", "at least one"),
        ("outputs: [a]", "keys with values"),
        ("outputs: [{columns: {a: b}}]", "'name' is missing"),
        ("outputs: [{name: a", "not YAML"),
        ("outputs: &a [*a]", "too deep"),
        ("outputs: [{name: a, columns: [a, b]}]", "keys with values"),
        ("outputs: [{name: a, columns: {a: {required: maybe}}}]", "true or false"),
        ("outputs: [{name: a, columns: {a: {from: b, text: c}}}]", "one of"),
        ("outputs: [{name: a, columns: {a: {combine: sum}}}]", "key"),
        ("outputs: [{name: a, columns: {a: {apply: url_param}}}]", "{url_param: NAME}"),
        ("outputs: [{name: a, columns: {a: {apply: ad_events}}}]", "for each"),
        ("outputs: [{name: a, columns: {a: {sql: lowr(a)}}}]", "lower"),
        ("outputs: [{name: a, columns: {a: {sql: '*'}}}]", "name the fields"),
        ("outputs: [{name: a, columns: {a: {sql: '1; SELECT 2'}}}]", "one expression"),
        ("outputs: [{name: a, columns: {a: {type: 'int); DROP'}}}]", "not a PostgreSQL type"),
        ("outputs: [{name: a, columns: {a: {type: int, default: x}}}]", "cannot be 'x'"),
        ("outputs: [{name: a, columns: {a: {type: numeric(9,2)}}}]", "quote"),
        ("outputs: [{name: a, key: a, newest: tme, columns: {a: a, time: t}, rest: drop}]", "'time'"),
    ],
)
def test_a_mistake(text, hint):
    assert hint in "\n".join(mistakes(text))


def test_mistakes_come_before_any_source_is_opened(cli, write):
    job = write("job.yaml", "output: []")
    assert "line 1" in cli("convert", "missing.csv", "--job", job, "-o", "a.csv", exit=2).stderr


def test_a_mistake_that_only_the_input_shows_has_its_line_too(run):
    job = "outputs:\n- name: t\n  key: {key}\n  columns:\n    id: id\n    n: {{from: name, combine: {combine}}}"
    with pytest.raises(UsageError, match="line 3: .*'di'"):
        run("id,name\n1,a\n", job.format(key="di", combine="min"))
    with pytest.raises(UsageError, match="line 6: n is text"):
        run("id,name\n1,a\n", job.format(key="id", combine="sum"))


def test_the_job_command_lists_prints_and_checks(cli, write):
    assert [line.split()[0] for line in cli("job").stdout.splitlines()] == built_in_names()
    assert "crawl_stats" in cli("job", write("mine.yaml", cli("job", "crawl").stdout)).stdout
    assert "'crawl'" in cli("job", "crawll", exit=2).stderr


def test_clean_clicks_import_nothing_heavy(write):
    source = write("a.json", '{"id": 1, "timestamp": "2024-03-05", "affiliate_id": "a"}')
    code = f"""if True:
        import sys
        from fastclick import jobs, options, reading, sources
        binder = jobs.Binder(options.Options(), None)
        (block,) = reading.read_source(*sources.find([{str(source)!r}]), binder, options.Reading())
        print(block.binding.job, *{{"pydantic", "duckdb", "pyarrow.compute"}} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["clicks"]
