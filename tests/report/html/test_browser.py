"""The report in headless Chromium, with real pointer, touch and keyboard input. All tests share one page."""

import io
import os
import shutil
from xml.etree import ElementTree

import pytest
from pypdf import PdfReader

sync_api = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
]
CYTOSCAPE = "document.getElementById('graph')._cyreg.cy"
DESKTOP, PHONE = {"width": 1100, "height": 700}, {"width": 380, "height": 700}


@pytest.fixture(scope="module")
def shared_page():
    """Yield a page and the list of its script errors, console messages, dialogs and external requests."""
    if not (executable := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    with sync_api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=FLAGS, chromium_sandbox=os.geteuid() != 0)
        page, errors = browser.new_page(offline=True, has_touch=True), []
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda error: errors.append(error))
        page.on("request", lambda request: request.url.endswith("report.html") or errors.append(request))
        yield page, errors


@pytest.fixture
def open_report(shared_page):
    page, errors = shared_page

    def open_page(report, viewport=DESKTOP):
        page.goto("about:blank")
        page.set_viewport_size(viewport)
        page.goto(report.path.as_uri())
        return page

    errors.clear()
    yield open_page
    assert not errors


def get_drawn_edges(page):
    """Return the edges on the canvas, by the names of the nodes that they join."""
    script = f"{CYTOSCAPE}.edges().map((edge) => [edge.source().data('name'), edge.target().data('name')])"
    return set(map(tuple, page.evaluate(script)))


def scroll_to_graph(page):
    page.evaluate("document.getElementById('graph').scrollIntoView({block: 'center'})")
    page.evaluate("new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)))")


def locate_node(page, name, *, outgoing_edge=False):
    """Return the viewport position of the node `name`, or of the midpoint of its outgoing edge."""
    scroll_to_graph(page)
    node = f"{CYTOSCAPE}.nodes().filter((node) => node.data('name') === name)"
    position = ".outgoers('edge').renderedMidpoint()" if outgoing_edge else ".renderedPosition()"
    point, box = page.evaluate(f"(name) => {node}{position}", name), page.locator("#graph").bounding_box()
    return box["x"] + point["x"], box["y"] + point["y"]


def test_meta_edge_opens_shows_units_and_closes(open_report, fixed_report):
    page = open_report(fixed_report)
    meta_edges = get_drawn_edges(page)
    assert len(meta_edges) == 3 and ("Hippocampus", "<i>&amp;") in meta_edges
    page.get_by_role("button", name="Hippocampus → <i>&amp;").click()
    assert get_drawn_edges(page) == {("<b>", "=1+1"), ("</script>", "a_b & 5%")}
    page.mouse.move(*locate_node(page, "</script>", outgoing_edge=True), steps=2)
    sync_api.expect(page.locator("#tooltip b")).to_have_text("</script> → a_b & 5%")
    assert page.locator("#tooltip div").all_text_contents() == [
        "KindCause to effect",
        "Effect (% a year per 10% deficit of the source)0.125",
        "Stability55%",
    ]
    page.get_by_role("button", name="Back to meta-regions").click()
    assert get_drawn_edges(page) == meta_edges and page.locator("#tooltip").is_hidden()
    page.mouse.click(*locate_node(page, "<i>&amp;", outgoing_edge=True))
    assert get_drawn_edges(page) == {("=1+1", "$x$ {{7*7}}")}
    page.keyboard.press("Escape")
    page.get_by_role("button", name="o\N{EN DASH}o").click()
    assert get_drawn_edges(page) == {("<!--<script>", "<b>")}


def test_region_selection_and_stability_filter_restrict_the_edges(open_report, fixed_report):
    page, edges = open_report(fixed_report), fixed_report.methods[0].graph.edges
    page.select_option("#region-choice", label="=1+1")
    assert get_drawn_edges(page) == {("<b>", "=1+1"), ("=1+1", "$x$ {{7*7}}")}
    page.mouse.click(*locate_node(page, "a_b & 5%"))
    assert page.locator("#edge-list span").all_text_contents() == ["</script> → a_b & 5%"]
    assert page.input_value("#region-choice") == "a_b & 5%"
    page.click("#clear-selection")
    for percent in (0, 30, 55, 60, 100):
        page.locator("#min-stability").fill(str(percent))
        expected = edges[edges["stability"] >= percent / 100]
        assert get_drawn_edges(page) == set(zip(expected["source"], expected["target"], strict=True))


def test_back_and_forward_restore_controls_and_drawing_together(open_report, fixed_report):
    page = open_report(fixed_report)
    page.select_option("#graph-choice", label="Dynotears")
    page.click("#show-regions")
    page.locator("#min-stability").fill("80")
    page.go_back()
    page.go_forward()
    assert (page.input_value("#graph-choice"), page.input_value("#min-stability")) == ("Dynotears", "80")
    assert get_drawn_edges(page) == {("$x$ {{7*7}}", "<b>")}
    assert "no better than its negative control" in page.inner_text("#graph-warning")


def test_red_arrows_have_a_legend_and_names_stay_text(open_report, fixed_report):
    page = open_report(fixed_report)
    assert "Against" not in page.inner_text("#graph-legend")
    page.select_option("#graph-choice", label="Dynotears")
    assert "Against the reference order (Hippocampus < Frontal)" in page.inner_text("#graph-legend")
    assert set(fixed_report.methods[0].graph.regions) <= set(page.locator("td").all_text_contents())
    assert page.locator("td b, td i, td script, #edge-list i, figcaption i").count() == 0


def test_figures_load_and_download(open_report, full_report):
    page = open_report(full_report)
    assert page.evaluate("document.images.length > 10 && [...document.images].every((image) => image.naturalWidth)")
    assert page.locator("#graph-choice option").count() == 4
    with page.expect_download() as event:
        page.get_by_label("Download as SVG: Figure 7").first.click()
    assert event.value.suggested_filename == "one_figure7.svg"
    assert "@font-face" in event.value.path().read_text(encoding="utf-8")
    assert "<b>" in {text.text for text in ElementTree.parse(event.value.path()).iterfind(".//{*}text")}


def test_print_empty_primary_graph_says_so_and_warns_of_the_comparison(open_report, empty_report):
    page = open_report(empty_report)
    assert page.inner_text("#graph-status") == "No edges were found." and page.locator("#filter").is_hidden()
    text = "".join("".join(sheet.extract_text().split()) for sheet in PdfReader(io.BytesIO(page.pdf())).pages)
    edges_section = text.partition("Theedges")[2].partition("Thecontrols")[0]
    assert edges_section.startswith("Proxymethod:noedgewasfound.") and "0.0625" not in edges_section
    assert "Dynotears:2edges,forcomparison" in edges_section and "nobetterthanitsnegativecontrol" in edges_section


def test_print_includes_the_primary_edge_table(open_report, fixed_report):
    text = " ".join(sheet.extract_text() for sheet in PdfReader(io.BytesIO(open_report(fixed_report).pdf())).pages)
    assert "0.125" in text and "Stability at least" not in text


def test_phone_swipe_over_the_graph_scrolls_the_page_and_tap_selects(open_report, fixed_report):
    page = open_report(fixed_report, PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    page.touchscreen.tap(*locate_node(page, "<i>&amp;", outgoing_edge=True))
    sync_api.expect(page.locator("#clear-selection")).to_be_visible()
    scroll_to_graph(page)
    start, session = page.evaluate("scrollY"), page.context.new_cdp_session(page)
    for event, y in [("touchStart", 450), *(("touchMove", y) for y in range(420, 240, -30))]:
        session.send("Input.dispatchTouchEvent", {"type": event, "touchPoints": [{"x": 190, "y": y}]})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    assert page.evaluate("scrollY") > start + 100


@pytest.mark.parametrize("viewport", [{"width": 1100, "height": 400}, PHONE])
def test_keyboard_focus_keeps_the_tooltip_inside_the_window(open_report, fixed_report, viewport):
    page = open_report(fixed_report, viewport)
    page.click("#show-regions")
    page.evaluate("document.getElementById('graph-status').scrollIntoView(false)")
    page.locator("#zoom-out").focus()
    for _ in range(4):
        page.keyboard.press("Tab")
        sync_api.expect(page.locator("#tooltip")).to_be_in_viewport(ratio=1)
        sync_api.expect(page.locator("#tooltip")).to_be_visible()
