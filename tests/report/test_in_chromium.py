"""The report as a user meets it. STRIATE_TEST_BROWSER names Chromium, if it is not on the path."""

import csv
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

SCRIPT = "<script>document.title='ran'</script>"
QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
PATIENCE = 60_000  # milliseconds, for a busy machine


@pytest.fixture(scope="module")
def browser():
    if not (program := os.environ.get("STRIATE_TEST_BROWSER") or shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a run's report. At the end, it must have logged no error, and asked for nothing but itself."""
    context, errors, requests, opened = browser.new_context(), [], [], []
    context.set_default_timeout(PATIENCE)
    context.on("request", lambda request: requests.append(request.url))
    context.on("console", lambda message: errors.append(message.text))
    context.on("weberror", lambda error: errors.append(error.error))

    def open_report(run, width=1100):
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        opened.append((run / "report.html").as_uri())
        page.goto(opened[-1])
        return page

    yield open_report
    for page in context.pages:
        assert page.title().endswith("Striate") and page.locator("script").count() == 2
        assert page.evaluate("[...document.images].every(image => image.src.startsWith('data:'))")
    context.close()
    assert not errors and [url for url in requests if not url.startswith(("data:", "blob:"))] == opened


def test_a_cell_opens_its_samples_and_a_hostile_class_stays_text(visit, flawed_run):
    page = visit(flawed_run)
    expect(page.locator("#matrix th[scope=row]")).to_have_text([SCRIPT, "=1+1", "plain"])
    page.locator("#matrix tr", has_text="plain").last.locator("td.wrong button").first.click()
    viewer = page.locator("#viewer")
    expect(viewer.locator("h3")).to_have_text(f"Labelled plain, but taken for {SCRIPT}")
    expect(viewer.locator("img")).to_have_attribute("alt", "0.png #2")
    expect(viewer.locator("img")).to_have_js_property("naturalWidth", 12)
    viewer.get_by_text("Close").click()
    expect(viewer).to_be_hidden()


def test_the_map_zooms_and_opens_its_points(visit, flawed_run):
    page = visit(flawed_run)
    canvas = page.locator("#map-canvas")

    def changes(action):
        before = canvas.evaluate("canvas => canvas.toDataURL()")
        action()
        page.wait_for_function(
            "before => document.querySelector('canvas').toDataURL() !== before", arg=before
        )

    for button in ("#zoom-in", "#zoom-out", "#map-legend button >> text=plain"):
        changes(page.locator(button).click)
    x, y = canvas.evaluate("""canvas => {
        const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        const pixel = data.findIndex(value => value) >> 2;
        return [pixel % canvas.width, Math.floor(pixel / canvas.width)];
    }""")
    canvas.click(position={"x": x + 4, "y": y + 4})
    expect(page.locator("#viewer .sample")).to_contain_text("Labelled plain")


def test_corrections_saved_from_the_page_are_taken_by_train(
    visit, flawed_run, flawed, train, tmp_path, monkeypatch
):
    page = visit(flawed_run)
    for name in ("0.png", "1.png"):
        page.locator(f"#suspect-list .sample:has(img[alt='{name}'])").get_by_text("Accept").click()
    page.locator("#suspect-list .sample:has(img[alt='copy.png'])").get_by_text("Leave out").click()
    expect(page.locator("#duplicate-list .sample:has(img[alt='copy.png']) input")).to_have_value("(remove)")
    leaving_is_questioned = "!dispatchEvent(new Event('beforeunload', {cancelable: true}))"
    assert page.evaluate(leaving_is_questioned)
    with page.expect_download() as download:
        page.get_by_text("Save corrections (3)").click()
    download.value.save_as(tmp_path / "corrections.csv")
    assert not page.evaluate(leaving_is_questioned)

    monkeypatch.chdir(flawed.parent)
    train("table.csv", out=tmp_path / "run", corrections=tmp_path / "corrections.csv", epochs=1)
    with (tmp_path / "run" / "suspects.csv").open(encoding="utf-8-sig") as file:
        rows = [(row["sample"], row["given_label"], row["correction"]) for row in csv.DictReader(file)]
    assert sorted(row for row in rows if row[2]) == [
        ("0.png", "plain", SCRIPT),
        ("1.png", "'=1+1", SCRIPT),
        ("copy.png", "plain", "(remove)"),
    ]


def test_it_fits_a_phone_and_a_hostile_text_stays_text(visit, flawed_run, text_run):
    for run in (flawed_run, text_run):
        page = visit(run, width=360)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    expect(page.locator("#mistakes .text")).to_have_text(f"violin {SCRIPT} <img src=x>")
    expect(page.locator("#mistakes mark.for").first).to_have_text("violin")
    expect(page.locator("#suspect-list .text").first).to_have_text(f"violin {SCRIPT} <img src=x>")
