"""The page, in Chromium. Every test also fails on a console error or a request for anything but the page."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import causalcheck
from benchmarks.report_size import crowd
from causalcheck.reports.html import to_html
from tests.reports.runs import AWKWARD_SHOWN, awkward, mixed, result, run_of

LAPTOP = {"width": 1280, "height": 800}
PHONE = {"width": 375, "height": 700}
LEAK = "#attn.py:flash/visible-set"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        places = ("chromium", playwright.chromium.executable_path, "chromium-browser", "google-chrome")
        if not (chromium := next(filter(None, map(shutil.which, places)), None)):
            (pytest.fail if os.environ.get("CI") else pytest.skip)("needs `playwright install chromium`")
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, tmp_path):
    path = tmp_path / "report.html"
    trouble = []

    def visit(run, link="", **options):
        path.write_text(to_html(run), encoding="utf-8")
        page = browser.new_page(**{"viewport": LAPTOP, **options})
        page.on("console", lambda message: trouble.append(message.text))
        page.on("pageerror", lambda error: trouble.append(error.message))
        page.on(
            "request", lambda request: request.url.startswith(path.as_uri()) or trouble.append(request.url)
        )
        page.goto(path.as_uri() + link)
        return page

    yield visit
    for context in browser.contexts:
        context.close()
    assert trouble == []


def cell(page, link):
    return page.locator(f'.matrix a[href="{link}"]')


def shown_cells(page):
    return page.locator(".cell:visible:not(.muted > *)").evaluate_all("links => links.map(link => link.hash)")


def test_the_first_screen_has_the_verdict_and_the_matrix_with_failures_and_disagreements_first(visit):
    page = visit(mixed())
    expect(page.locator("h1")).to_have_text("Violated")
    expect(page.locator(".counts .mark")).to_have_text(
        ["2 fail", "2 error", "1 known", "9 pass", "1 unsupported"]
    )
    assert shown_cells(page)[0] == LEAK
    expect(cell(page, LEAK)).to_have_text("fail 2/3")
    expect(cell(page, "#torch/gradients")).to_be_in_viewport()
    expect(page.locator(".observed tbody th")).to_have_text(["fill 2 ways", "diagonal"])
    expect(page.locator(".disputed")).to_have_text("The kernels differ on fill.")
    expect(page.locator(".odd")).to_have_count(1)


def test_a_cell_opens_to_its_sentence_finding_heatmaps_coverage_and_replay_command(visit):
    page = visit(mixed(), permissions=["clipboard-read", "clipboard-write"])
    cell(page, LEAK).click()
    panel = page.get_by_role("dialog")
    for words in (
        "Each query sees exactly the keys",
        "query 1023 sees key 1024",
        "off by one at a tile edge",
        "2 cases: leak in 1 row",
        "3 cases up to 1,025 tokens",
        "Assumed NumPy arrays",
    ):
        expect(panel).to_contain_text(words)
    expect(panel.locator("svg path.leak, svg path.missing")).to_have_count(2)
    expect(panel.locator("td.named")).to_have_attribute("title", "query 1,023, key 1,024: 0.000001")
    panel.locator("circle").hover(force=True)
    expect(panel.locator(".readout").first).to_have_text("query 896 to 1,023, key 1,024 to 1,151: leak")
    panel.get_by_text("Every case").click()
    expect(panel.locator(".cases .pass")).to_have_text(["float32, 4×4"])
    panel.get_by_role("button", name="Copy", exact=True).click()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied == "causalcheck replay causalcheck-report/failures/flash-visible-set.json"


def test_a_real_run_of_the_zero_fill_shows_its_leak_in_numbers(visit):
    page = visit(causalcheck.check("faulty:zero-fill", profile="quick").run)
    expect(page.locator("#golden figure").last).to_contain_text("As with the 0 fill")
    page.locator("#failures").get_by_role("link", name="golden").click()
    expect(page.locator("#panel figcaption b")).to_have_text(["Expected", "Observed", "Wrong cells"])
    expect(page.locator("#panel td.named")).to_have_text(["0", "0.10", "+"])


def test_a_real_long_finding_has_an_overview_and_a_zoom_that_label_the_wrong_cell(visit):
    run = causalcheck.check("faulty:tile-edge", clauses="visible-set").run
    figures = visit(run, "#faulty:tile-edge/visible-set").locator("#panel figure")
    expect(figures.locator("b")).to_contain_text(["Overview", "Wrong cells", "Expected", "Observed"])
    expect(figures.locator(".chosen")).to_have_text(["1024", "1023"] * 4)


def test_a_real_model_finding_has_its_dependence_map_with_the_leaks_apart(visit):
    net = causalcheck.model(time_axis=1)(lambda: (lambda x: np.roll(x.cumsum(1), -1, 1), np.eye(12)[None]))
    page = visit(causalcheck.check(net, profile="quick").run)
    page.locator(".cell.fail").first.click()
    expect(page.locator("#panel figcaption span")).to_have_text(["output ↓ input →"] * 2)
    expect(page.locator("#panel path.leak")).to_have_count(1)


def test_a_link_opens_a_models_dependence_map_and_leaking_module(visit):
    panel = visit(mixed(), "#net.py:tiny/future-independence").get_by_role("dialog")
    expect(panel).to_contain_text("No output depends on a later input.")
    expect(panel).to_contain_text("blocks.1.conv")
    expect(panel.get_by_role("img", name="Dependence")).to_be_visible()
    expect(panel.locator("figcaption")).to_contain_text("output ↓ input →")


def test_an_observed_cell_opens_to_its_detail_and_to_what_the_others_do(visit):
    panel = visit(mixed(), "#jax/fill").get_by_role("dialog")
    expect(panel).to_contain_text("The mask gives way at −2.4e38.")
    expect(panel).to_contain_text("only with --require fill")
    expect(panel.locator("dl > *")).to_have_text(
        ["−∞ selected", "attn.py:flash, torch", "−0.7·max selected", "jax"]
    )


def test_every_cell_opens_and_back_closes_it(visit):
    page = visit(mixed())
    for link in shown_cells(page):
        cell(page, link).dispatch_event("click")
        subject, clause = link[1:].split("/")
        expect(page.locator("#panel h2")).to_have_text(f"{clause} on {subject}")
        page.go_back()
        expect(page.get_by_role("dialog")).to_be_hidden()


def test_the_matrix_is_filtered_by_backend_clause_and_outcome(visit):
    page = visit(mixed())
    page.get_by_role("combobox", name="Outcome").select_option("fail")
    assert shown_cells(page) == [LEAK, "#net.py:tiny/future-independence"]
    page.get_by_role("searchbox").fill("JAX, torch")
    expect(page.get_by_text("No cell matches")).to_be_visible()
    expect(page.locator(".problems:visible")).to_have_count(0)
    page.get_by_role("combobox", name="Outcome").select_option("")
    page.get_by_role("combobox", name="Clause").select_option("golden")
    assert shown_cells(page) == ["#jax/golden", "#torch/golden"]


def test_the_keyboard_alone_reaches_a_finding_and_comes_back(visit):
    page = visit(mixed())
    page.get_by_role("combobox", name="Outcome").focus()
    for key in ("Tab", "ArrowRight", "ArrowDown"):
        page.keyboard.press(key)
    expect(cell(page, "#jax/future-independence")).to_be_focused()
    for key in ("ArrowUp", "ArrowLeft", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("dialog")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(cell(page, LEAK)).to_be_focused()


def test_on_a_phone_nothing_spills_over_the_edge(visit):
    page = visit(mixed(), viewport=PHONE, has_touch=True)
    spill = "element => element.scrollWidth - element.clientWidth"
    assert page.locator("html").evaluate(spill) == 0
    cell(page, LEAK).tap()
    expect(page.get_by_role("dialog")).to_contain_text("query 1023")
    assert page.get_by_role("dialog").evaluate(spill) == 0
    page.get_by_role("button", name="Close").tap()
    expect(page.get_by_role("dialog")).to_be_hidden()


def test_each_outcome_has_its_own_sign_and_the_page_follows_the_colour_scheme(visit):
    page = visit(mixed())
    signs = "items => items.map(item => getComputedStyle(item, '::before').content)"
    assert len(set(page.locator(".counts .mark").evaluate_all(signs))) == 5
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 20, 24)")


def test_without_scripts_the_page_still_has_findings_the_golden_example_distances_and_versions(visit):
    page = visit(mixed(), java_script_enabled=False)
    expect(page.locator("#failures")).to_contain_text("causalcheck replay")
    expect(page.locator("#golden figcaption b")).to_have_text(
        ["Scores", "Mask", "Weights, −∞ fill", "Weights, 0 fill", "jax and torch", "attn.py:flash"]
    )
    leaks = page.locator("#golden figure").nth(3).locator(".leak")
    expect(leaks).to_have_text(["0.10", "0.10", "0.10", "0.05", "0.05", "0.08"])
    expect(page.locator(".distances tr").last.locator("td")).to_have_text(["0.25", "0.25", "0.25", "·"])
    expect(page.locator("#subjects")).to_contain_text("jax 0.10.2")


def test_markup_and_control_characters_stay_text(visit):
    page = visit(awkward())
    page.locator(".cell.fail").click()
    expect(page.locator("#panel h2")).to_have_text(f"{AWKWARD_SHOWN} on {AWKWARD_SHOWN}")
    expect(page.locator(".matrix thead th b").first).to_have_text(AWKWARD_SHOWN)
    page.locator(".cell.error").click()
    expect(page.locator(".message")).to_have_text(AWKWARD_SHOWN)
    expect(page.locator("img")).to_have_count(0)
    assert not set("\x1b\x00\u202e") & set(page.content())


@pytest.mark.parametrize(
    ("run", "heading"), [(run_of(), "No verdict"), (run_of(result(), partial=True), "No verdict partial run")]
)
def test_an_empty_or_partial_run_says_so(visit, run, heading):
    expect(visit(run).locator("h1.error")).to_have_text(heading)


def test_200_failing_subjects_take_under_5_mb_and_the_last_still_has_its_heatmaps(visit, tmp_path):
    run = crowd(200, failing=3)
    # The other clauses fail too, with the same pictures, which keeps this test's memory small.
    results = tuple(
        replace(run.results[index - index % 10 + index % 10 % 3], clause=each.clause, cases=each.cases)
        for index, each in enumerate(run.results)
    )
    page = visit(replace(run, results=results), "#kernels/attention_199.py:flash/required-clause-0")
    assert (tmp_path / "report.html").stat().st_size < 5_000_000
    expect(page.locator("#panel svg")).to_have_count(2)
    expect(page.locator("#panel")).to_contain_text("The cases did not fit in this page")
    expect(page.locator(".matrix .fail")).to_have_count(2000)
