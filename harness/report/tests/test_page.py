"""The HTML report in Chromium, used as a reader would: by pointing, clicking and typing.

Without the browser these are skipped, unless MUONBENCH_REQUIRE_BROWSER is set, as it is in CI.
"""

import os
import shutil
from pathlib import Path

import pytest
from made_reports import GPU, OTHER_CPU, case, rated, save, untimed
from support import muonbench

if "MUONBENCH_REQUIRE_BROWSER" not in os.environ:
    pytest.importorskip("selenium")
    if not shutil.which("chromedriver"):
        pytest.skip("needs chromium and chromium-driver", allow_module_level=True)

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

MARKUP = "</script><script>document.title=1</script><img src=x>"


class Page:
    def __init__(self, browser):
        self.browser = browser

    def open(self, path):
        self.browser.get(Path(path).resolve().as_uri())

    def all(self, selector):
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def one(self, selector):
        (element,) = self.all(selector)
        return element

    def click(self, selector, text):
        (element,) = (e for e in self.all(selector) if e.text.strip() == text)
        self.centre(element).click()

    def centre(self, element):
        """Out from under the filters, which stay at the top of the window."""
        self.browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", element)
        return element

    def column(self, title):
        titles = [heading.text.strip() for heading in self.all("#cases thead button")]
        return [e.text for e in self.all(f"tr.case td:nth-child({titles.index(title) + 1})")]


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    # Chromium's sandbox does not start as root, and a container's /dev/shm is small.
    for flag in ("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--window-size=1400,900"):
        options.add_argument(flag)
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost")  # no network
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    options.ignore_local_proxy_environment_variables()
    with webdriver.Chrome(service=Service("chromedriver"), options=options) as driver:
        yield driver


@pytest.fixture
def page(browser):
    yield Page(browser)
    assert browser.get_log("browser") == []
    text = browser.find_element(By.TAG_NAME, "body").text
    assert "NaN" not in text and "undefined" not in text


def way(name, ms, error, **fields):
    return case(name, ms, noise=0, coeffs=name, accuracy={"polar_error": error}, **fields)


@pytest.fixture
def three_sets(page):
    rows = [way("quick", 1, 0.5), way("beaten", 30, 0.4), way("exact", 4, 0.1)]
    muonbench("report --html r.html", save("a.json", [*rows, untimed("broken", "fail", "a tile")]))
    page.open("r.html")
    return page


def test_a_real_run_draws_every_chart(page):
    words = "run --device cpu --kernel ns,adamw --shape 64x96,64x128 --steps 4,5 --response"
    assert muonbench(f"{words} --max-time 0.02 --html r.html").code == 0
    page.open("r.html")
    charts = {card.get_attribute("id") for card in page.all("#charts .card")}
    assert charts == {"timeByShape", "accuracyByTime", "roofline", "errorByStep", "response"}
    assert all(page.all(f"#{chart} .point") for chart in charts)
    assert page.column("status") == ["pass"] * 6 and "6 cases pass" in page.one("#tiles").text


def test_two_machines_with_odd_rows(page):
    curve = {"polar_error": [0.9, 0.8, None, 0.6, 0.5], "method_error": None}
    rows = [way("quick", 1, 0.5, by_step=curve), way("beaten", 3, 0.4), way(MARKUP, 2, 0.1)]
    rows.append(way("wild", 1, 1e24, status="diverged"))
    model = case("model", shape=None, batch=None, model="tiny")
    save("a.json", [*rows, model, {"id": "bare", "status": "pass"}])
    save("b.json", rows[:1], devices=[OTHER_CPU])
    muonbench("report a.json b.json --html r.html")
    page.open("r.html")

    assert len(page.all("#accuracyByTime .ring.best")) == 3
    assert len(page.all("#errorByStep .point")) == 10
    assert "wild" not in page.one("#errorByStep").text + page.one("#accuracyByTime").text
    assert "diverged are left off" in page.one("#errorByStep").text
    assert not page.all("#timeByShape h3") and len(page.all("#roofline h3")) == 2
    assert "intel-xeon-8480" in page.one("#timeByShape .legend").text
    assert len(page.all("tr.case")) == 7 and "Xeon" in page.one("#machines").text
    assert MARKUP in page.column("coeffs") and not page.all("img")
    assert page.browser.title.startswith("muonbench: AMD")


def test_the_first_screen_of_a_join_says_which_is_faster_and_why(page):
    save("a.json", [rated(n, 30, share=0.9, ceiling=1) for n in range(40)])
    save("b.json", [rated(n, 10, share=0.6, ceiling=4.5) for n in range(40)], devices=[GPU])
    muonbench("report a.json b.json --html r.html --label", "<img src=x>,card")
    page.open("r.html")
    claims = page.all("#standings .tile b")
    assert [claim.text for claim in claims] == [
        "card is 3.00 times as fast as <img src=x>",
        "<img src=x> is nearer its ceiling",
    ]
    row = page.all("#standings tbody tr")[0]
    assert row.text.split()[-7:] == ["3.00\u00d7", "10.0", "ms", "60%", "30.0", "ms", "90%"]
    height = page.browser.execute_script("return innerHeight")
    assert all(e.rect["y"] + e.rect["height"] < height for e in [*claims, row])
    assert not page.all("img")


def test_a_series_names_its_variant_where_auto_chose_different_ones(page):
    muonbench("run --device cpu --shape 32x128 --dtype fp32,bf16 --max-time 0.02 --html r.html")
    page.open("r.html")
    for chart in ("timeByShape", "accuracyByTime", "errorByStep", "roofline"):
        legend = page.one(f"#{chart} .legend").text
        assert "fp32 (gram)" in legend and "(symmetric)" in legend


def test_a_failure_comes_first_until_a_heading_sorts(three_sets):
    assert three_sets.column("status")[0] == "fail" and three_sets.one("tr.remark").text == "a tile"
    three_sets.click("#cases thead button", "ms")
    assert three_sets.column("ms") == ["1.00", "4.00", "30.0", ""]
    three_sets.all("#cases th[aria-sort] button")[0].click()
    assert three_sets.column("ms") == ["30.0", "4.00", "1.00", ""]


def test_a_row_opens_to_show_every_field(three_sets):
    row = three_sets.centre(three_sets.all("tr.case")[1])
    row.click()
    details = three_sets.one("tr.details").text
    assert "newton_schulz/cpu/quick" in details and "accuracy.polar_error" in details
    row.click()
    assert not three_sets.all("tr.details")


def test_filters_apply_to_the_table_and_the_charts(three_sets):
    assert len(three_sets.all("#roofline .point")) == 3
    menu = Select(three_sets.one('#filters [aria-label="coeffs"]'))
    menu.select_by_visible_text("exact")
    assert three_sets.column("ms") == ["4.00"] and len(three_sets.all("#roofline .point")) == 1
    menu.select_by_index(0)
    three_sets.one("#filters input").send_keys("BEATEN")
    assert three_sets.column("ms") == ["30.0"]


def test_pointing_names_a_case_and_the_legend_hides_it(three_sets):
    points = "#accuracyByTime .point"
    first = three_sets.centre(three_sets.all(points)[0])
    webdriver.ActionChains(three_sets.browser).move_to_element(first).perform()
    assert "1.00 ms" in three_sets.one("#tooltip").text
    assert len(three_sets.all(points)) == 3
    three_sets.click("#accuracyByTime .legend button", "quick")
    assert len(three_sets.all(points)) == 2


def test_a_failed_gate_says_what_was_slower_and_missing(page):
    save("base.json", [case("slow"), case("same"), case("gone")])
    save("new.json", [case("same"), case("slow", 20)])
    assert muonbench("compare base.json new.json --html r.html").code == 4
    page.open("r.html")
    assert "Gate failed" in page.one("#tiles").text and page.column("gate") == ["slower", "same"]
    assert "newton_schulz/cpu/gone" in page.one("#notices").text
