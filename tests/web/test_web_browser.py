"""The page, as a person uses it in Chromium."""

import hashlib

from playwright.sync_api import expect
from web_site import BINGBOT, GOOGLEBOT, PERSON, click, eventually, hit

import fastclick

expect.set_options(timeout=30_000)
MARKUP = "<img src=x onerror=\"document.title='broken'\"></title><script>alert(1)</script>"
CHUNK = 8 << 20


def bars(page, chart):
    """The tooltip and the drawn height of each bar that has one."""
    return page.eval_on_selector_all(
        f"#{chart} .bar:has(rect:not(.hit))",
        """bars => bars.map(bar => [bar.querySelector('title').textContent.trim(),
            [...bar.querySelectorAll('rect:not(.hit)')].reduce((sum, block) => sum + block.getBBox().height, 0)])""",
    )


def cells(page, section):
    expect(page.locator(f"#{section} table")).to_be_visible()
    return [row.split() for row in page.locator(f"#{section} tbody tr").all_inner_texts()]


def test_an_upload_survives_a_lost_connection_and_a_reload(page, site, db, tmp_path):
    content = b"".join(click(number, note="x" * 9000) for number in range(2000))
    assert 2 * CHUNK < len(content) < 3 * CHUNK
    (log := tmp_path / "März <b>.ndjson").write_bytes(content)
    offsets, reachable = [], CHUNK
    page.on(
        "response", lambda reply: reply.request.method == "PATCH" and offsets.append(reply.headers["upload-offset"])
    )

    def line(route):
        cut = route.request.method == "PATCH" and int(route.request.headers["upload-offset"]) >= reachable
        route.abort() if cut else route.continue_()

    def upload():
        page.set_input_files("[type=file]", log)
        page.get_by_role("button", name="Upload and load").click()

    page.route("**/api/uploads/*", line)
    page.goto("/uploads")
    page.get_by_label("Table").fill("uploaded")
    upload()
    expect(page.locator("#sending")).to_contain_text("The connection is lost")
    with page.expect_response(lambda reply: reply.request.method == "PATCH"):
        reachable = 2 * CHUNK

    page.reload()
    expect(page.locator("article.unfinished")).to_contain_text("16.8 MB of 18.2 MB")
    page.unroute("**/api/uploads/*")
    upload()
    expect(page.locator("#task-1")).to_contain_text("2,000 records")
    expect(page.locator("#task-1 .badge")).to_have_text("Loaded")
    expect(page.locator("#task-1 h3")).to_have_text(log.name)
    assert db.execute("select sha256 from fastclick.uploads").fetchall() == [(hashlib.sha256(content).hexdigest(),)]

    upload()
    expect(page.locator("#task-2 .badge")).to_have_text("Already loaded")
    assert offsets == [str(CHUNK), str(2 * CHUNK), str(len(content))]
    assert db.execute("select count(*) from uploaded").fetchone() == (2000,)


def test_a_saved_import_runs_and_its_results_show_log_text_as_text(page, site, db):
    (site.folder / "clicks.ndjson").write_bytes(
        click(1, 5, affiliate_id="ann", conversion_value="10.25", user_agent=MARKUP)
        + click(2, 5, affiliate_id="ann")
        + click(3, 7, affiliate_id="bob", conversion_value="2.5")
        + click(4, timestamp="06/03/2024 09:00", user_agent=MARKUP)
    )
    page.get_by_role("link", name="New import").click()
    page.get_by_label("Name").fill("Network <i>A</i>")
    page.get_by_label("Source").fill("/etc")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("outside the folders")
    page.get_by_label("Source").fill("*.ndjson")
    page.get_by_label("Schedule").select_option(label="Every hour")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#import-1 h3")).to_have_text("Network <i>A</i>")
    expect(page.locator("#import-1")).to_contain_text("Every hour, next")
    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Schedule").select_option(label="Only when I run it")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Run now").click()
    expect(page.locator("#import-1 .badge")).to_have_text("Loaded, with rejects")
    expect(page.locator("#import-1")).to_contain_text("4 records, 1 rejected")
    assert "records a second" in bars(page, "throughput")[0][0]

    page.get_by_role("link", name="Clicks", exact=True).click()
    (busy, tall), (quiet, short) = bars(page, "clicks-by-day")
    assert (busy, quiet, round(tall / short, 2)) == ("2024-03-05: 2 clicks", "2024-03-07: 1 click", 2)
    assert [text.split()[1] for text, _ in bars(page, "value-by-day")] == ["10.25", "2.50"]
    assert cells(page, "affiliate_id") == [["ann", "2", "10.25"], ["bob", "1", "2.50"]]
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator(".chip")).to_have_text(f"user_agent: {MARKUP}")
    expect(page.locator("#total-clicks")).to_have_text("1")
    assert page.locator("main img, main script").count() == 0

    page.get_by_role("link", name="Rejects").click()
    expect(page.locator("pre")).to_contain_text("</title><script>alert(1)</script>")
    assert page.locator("main img, main script").count() == 0
    with page.expect_download() as download:
        page.get_by_role("link", name="Download").click()
    assert download.value.suggested_filename == "rejects.txt"
    assert download.value.path().read_bytes() == click(4, timestamp="06/03/2024 09:00", user_agent=MARKUP)
    page.get_by_text("Options of the retry").click()
    page.get_by_label("Time format").fill("%d/%m/%Y %H:%M")
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("main")).to_contain_text("There are no rejected records")
    assert db.execute("select timestamp::date::text from affiliate_clicks where click_id = '4'").fetchone() == (
        "2024-03-06",
    )


def test_crawl_results_go_down_to_urls_and_fit_a_phone(page, site, dsn, tmp_path):
    page.goto("/results/crawl")
    expect(page.locator("h1")).to_have_text("No results yet")
    lines = 3 * [hit(GOOGLEBOT, "/a")] + 2 * [hit(GOOGLEBOT, "/gone" + "x" * 300, 404, day=6)]
    (log := tmp_path / "access.log").write_text("".join([*lines, hit(BINGBOT, "/b", 404), hit(PERSON, "/a")]))
    fastclick.load(log, dsn, job="crawl")
    page.set_viewport_size({"width": 360, "height": 700})
    page.reload()
    assert [text for text, _ in bars(page, "hits-by-day")] == ["2024-03-05: 3 2xx, 1 4xx", "2024-03-06: 2 4xx"]
    assert cells(page, "bots") == [["Googlebot", "5", "3", "2"], ["bingbot", "1", "1"]]
    page.locator("#bots").get_by_role("link", name="2", exact=True).click()
    expect(page.locator("#total-hits")).to_have_text("2")
    assert cells(page, "urls") == [["/gone" + "x" * 300, "404", "2"]]
    for path in page.url, "/", "/imports/new", "/uploads", "/rejects", "/results/crawl?bot=":
        assert page.goto(path).ok
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    assert cells(page, "bots") == [["People", "1", "1"]]

    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("/login")
    page.get_by_label("Token").fill("not-the-token")
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("alert")).to_contain_text("the token is wrong")
    page.goto(f"/login?again#{site.token}")
    page.wait_for_url("/")
    site.process.terminate()
    expect(page.locator("#offline")).to_be_visible()
    assert eventually(lambda: site.process.poll() == 0)
