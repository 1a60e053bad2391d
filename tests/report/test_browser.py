"""The command against a real database, and its page in a real browser, for a site full of hostile text."""

import json
import os
import shutil
from contextlib import closing

import pytest
from playwright.sync_api import sync_playwright

from tests.journeys.build import HOTELS
from tests.life.site import guests
from tests.services.command import Sojourn

SCRIPT = "</title></style></svg><script>document.body.remove()</script>"
IMAGE = '"><img src=x onerror=alert(1)>$\\frac{$&amp;'
LONG = "W" * 100
RENAMED = {"Oslo": SCRIPT, "Lima": IMAGE, "Pune": LONG, "x": SCRIPT, "y": LONG, "stars": "<b>stars</b>"}
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

STICKING_OUT = """() => [...document.querySelectorAll('body *')].filter(element => {
    const frame = (element.parentElement.closest('svg, .card') ?? document.body).getBoundingClientRect();
    const box = element.getBoundingClientRect();
    const scrolls = innerWidth < 700 && element.parentElement.closest('.wide');
    return box.width && !scrolls && (box.left < frame.left - 4 || box.right > frame.right + 4);
}).map(element => element.outerHTML.slice(0, 100))"""


@pytest.fixture(scope="module")
def report(new_database, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    events, domain, out = folder / "events.jsonl", folder / "hotels.toml", folder / "report.html"
    lines = "\n".join(
        json.dumps(event | {"page_type": IMAGE, "discount": int(event["customer_id"][-1]) % 3 / 10})
        for event in guests(range(100))
    )
    for plain, hostile in RENAMED.items():
        lines = lines.replace(json.dumps(plain), json.dumps(hostile))
    events.write_text(lines)
    domain.write_text(HOTELS.replace("stars", json.dumps(RENAMED["stars"])))
    with closing(
        Sojourn(folder, {"SOJOURN_DATABASE_URL": new_database(), "SOJOURN_DOMAIN": str(domain)})
    ) as sojourn:
        sojourn("migrate")
        sojourn("import", events)
        sojourn("refit", "--effort", 0.02)
        assert sojourn("report", "--out", out, "--title", SCRIPT, "--customers", 90).stdout == f"{out}\n"
    return out


@pytest.fixture(scope="module")
def tab():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("needs chromium on the PATH")
    assert chromium, "CI needs chromium on the PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page()
        page.set_default_timeout(180_000)
        yield page
        browser.close()


def test_it_reads_only_the_sample_and_names_no_customer(report):
    html = report.read_text("utf-8")
    assert "<b>90</b> customers" in html and "a random sample" in html and "guest" not in html


def test_it_loads_nothing_and_hostile_text_stays_text(tab, report):
    requests, complaints = [], []
    tab.on("request", lambda request: requests.append(request.url))
    for event in ("console", "pageerror"):
        tab.on(event, lambda complaint: complaints.append(str(complaint)))
    tab.goto(report.as_uri())
    assert (requests, complaints) == ([report.as_uri()], [])
    assert tab.title() == tab.inner_text("h1") == SCRIPT
    assert {SCRIPT, IMAGE, LONG} <= set(tab.locator(".card li span").all_inner_texts())
    assert RENAMED["stars"] in tab.inner_text(".preferences")
    assert RENAMED["stars"] in " ".join(tab.locator("svg title").all_text_contents())
    assert tab.locator("script, img, [onerror]").count() == 0
    assert tab.locator("svg").count() >= 6


@pytest.mark.parametrize("width, media", [(1280, "screen"), (375, "screen"), (700, "print")])
def test_nothing_overflows(tab, report, width, media):
    """On a phone, a table may scroll within its own frame."""
    tab.set_viewport_size({"width": width, "height": 900})
    tab.emulate_media(media=media)
    tab.goto(report.as_uri())
    assert tab.evaluate(STICKING_OUT) == []
    assert tab.evaluate("document.documentElement.scrollWidth") <= width


def test_a_failure_names_its_remedy_and_keeps_the_last_report(sojourn, database_url, tmp_path):
    out = tmp_path / "report.html"
    out.write_text("earlier")
    sojourn("migrate")
    for path, remedy in ((out, "sojourn refit"), (tmp_path / "missing" / "report.html", "writable folder")):
        result = sojourn("report", "--out", path, check=False)
        assert result.returncode and remedy in result.stderr and "Traceback" not in result.stderr
    assert out.read_text() == "earlier"
