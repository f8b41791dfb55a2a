import re
from itertools import combinations
from xml.etree import ElementTree

import matplotlib
import pytest
from graph_builders import SPECIAL_NAMES, build_random_graph, build_results
from PIL import Image
from pypdf import PdfReader

from atrophygraph import report
from atrophygraph.atlas.loader import build_ungrouped_regions
from atrophygraph.core.config import load_config
from atrophygraph.core.errors import InputError
from atrophygraph.core.meta_graph import OTHER, PAPER_GROUPS
from atrophygraph.report.figures.palette import Palette, compute_luma, get_group_colors


def build_settings(**changes):
    return load_config(figures={"formats": ["pdf", "svg", "png", "tiff"], "dpi": 100, **changes}).figures


def save_example(directory, **changes):
    settings = build_settings(**changes)
    results = build_results(
        build_random_graph(SPECIAL_NAMES, 6), build_ungrouped_regions(SPECIAL_NAMES), synthetic=True
    )
    figure = report.draw_figure("regions", [results], settings)
    return report.save_figure(figure, directory / "figure.7", settings)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return save_example(tmp_path_factory.mktemp("figures"))


def test_save_figure_pdf_has_exact_width_and_embedded_truetype(files):
    reader = PdfReader(files[0])
    (page,) = reader.pages
    assert files[0].name == "figure.7.pdf" and float(page.mediabox.width) == pytest.approx(183 / 25.4 * 72)
    for font in page["/Resources"]["/Font"].values():
        assert "/FontFile2" in font["/DescendantFonts"][0]["/FontDescriptor"]
        assert re.search("Arial|LiberationSans", font["/BaseFont"])
    assert all(text in page.extract_text() for text in ("Synthetic data", "$x$", "a_b & 5%"))
    assert not [key for key in reader.metadata if "Date" in key]


def test_save_figure_svg_keeps_names_as_text(files):
    drawing = ElementTree.parse(files[1])
    assert set(SPECIAL_NAMES) <= {text.text for text in drawing.iterfind(".//{*}text")}
    assert all("'Arial'" in text.get("style") for text in drawing.iterfind(".//{*}text"))
    assert drawing.find(".//{*}date") is None


def test_save_figure_images_have_the_set_resolution(files):
    for path in files[2:]:
        with Image.open(path) as image:
            assert image.width == pytest.approx(183 / 25.4 * 100, abs=1)
            assert image.mode == "RGB" and image.info["dpi"] == pytest.approx((100, 100), abs=0.1)
            assert image.getpixel((0, 0)) == (255, 255, 255) and image.convert("L").getextrema()[0] < 60


def test_save_figure_other_rcparams_give_the_same_bytes(files, tmp_path):
    with matplotlib.rc_context({"savefig.bbox": "tight", "text.usetex": True, "pdf.fonttype": 3, "font.size": 30}):
        rerun_files = save_example(tmp_path)
    assert [path.read_bytes() for path in rerun_files] == [path.read_bytes() for path in files]


def test_palette_paper_groups_differ_in_luma_or_outline():
    palette = Palette(PAPER_GROUPS, build_settings())
    for a, b in combinations([*PAPER_GROUPS, OTHER], 2):
        difference = abs(compute_luma(palette.fills[a]) - compute_luma(palette.fills[b]))
        assert difference > 0.07 and (difference > 0.11 or palette.outline_styles[a] != palette.outline_styles[b])


def test_get_group_colors_absent_groups_change_no_color():
    every, few = (get_group_colors(groups, build_settings()) for groups in (PAPER_GROUPS, ["Frontal", "Pons"]))
    assert few["Frontal"] == every["Frontal"] and few["Pons"] not in every.values()


@pytest.mark.parametrize(
    ("palette", "expected"), [("tab10", ["#1f77b4", "#ff7f0e"]), (["red", "#0000FF"], ["#ff0000", "#0000ff"])]
)
def test_get_group_colors_custom_palette_is_used(palette, expected):
    assert list(get_group_colors(["a", "b"], build_settings(palette=palette)).values()) == expected


def test_save_figure_custom_font_is_embedded(tmp_path):
    (pdf,) = save_example(tmp_path, font="dejavu serif", formats="pdf")
    assert all("DejaVuSerif" in font["/BaseFont"] for font in PdfReader(pdf).pages[0]["/Resources"]["/Font"].values())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"font": "Ariel"}, "not installed.*Arial"),
        ({"palette": "virdis"}, "Did you mean 'viridis'"),
        ({"width_mm": 1000, "dpi": 1200}, "million pixels"),
    ],
)
def test_save_figure_invalid_setting_raises_and_writes_nothing(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        save_example(tmp_path, **changes)
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("error:Glyph")
def test_save_figure_missing_glyph_uses_a_fallback_font(tmp_path):
    names = ["\N{SCRIPT SMALL G}", "b"]  # the first is in Matplotlib's own STIX fonts, not in DejaVu
    results = build_results(build_random_graph(names, 1), build_ungrouped_regions(names))
    report.draw_figure("regions", [results], build_settings()).savefig(tmp_path / "a.pdf")
    assert set(names) <= set(PdfReader(tmp_path / "a.pdf").pages[0].extract_text())
