"""The figures of a study. Adding one takes a module and an entry in FIGURES. Importing this loads no Matplotlib."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from atrophygraph.core.errors import InputError, format_suggestion
from atrophygraph.io.files import write_text
lazy from atrophygraph.core.settings import FigureSettings
lazy from atrophygraph.report.figures.connectogram import draw_connectogram
lazy from atrophygraph.report.figures.glass_brain import draw_glass_brain
lazy from atrophygraph.report.figures.matrix import draw_effect_matrix
lazy from atrophygraph.report.figures.meta_graph import draw_group_comparison, draw_meta_graphs
lazy from atrophygraph.report.figures.page import Page
lazy from atrophygraph.report.figures.region_graph import draw_region_graph
lazy from atrophygraph.report.figures.saving import save_figure
lazy from atrophygraph.report.figures.surface import draw_surface_maps
lazy from atrophygraph.report.inputs import MethodResults

type Renderer = Callable[[Sequence[MethodResults], FigureSettings], Page]


@dataclass(frozen=True)
class FigureSpec:
    """One figure in `results/<atlas>/figures/`.

    Attributes
    ----------
    kind : str
        Its name in `Result.plot`.
    get_renderer : callable
        Returns the drawing function, and so defers its import.
    methods : slice or tuple of str
        A slice of the study's methods, or fixed method names.
    condition : str
        When a run draws it: "always", with a group "comparison", or on "request" as a target.
    report_title : str
        Its title in the report, or "" to leave it out of the report's figures.
    """

    kind: str
    get_renderer: Callable[[], Renderer]
    methods: slice | tuple[str, ...] = slice(1)
    condition: Literal["always", "comparison", "request"] = "always"
    report_title: str = ""

    def select_methods(self, study_methods: Sequence[str]) -> list[str]:
        """Return the methods whose results this figure takes, in order."""
        return list(study_methods[self.methods] if isinstance(self.methods, slice) else self.methods)


FIGURES = {
    "figure1": FigureSpec("meta", lambda: draw_meta_graphs, slice(None), report_title="Figure 1"),
    "figure7": FigureSpec("regions", lambda: draw_region_graph, report_title="Figure 7"),
    "glass_brain": FigureSpec("glass", lambda: draw_glass_brain),
    "connectogram": FigureSpec("connectogram", lambda: draw_connectogram, report_title="Connectogram"),
    "matrix": FigureSpec("matrix", lambda: draw_effect_matrix, report_title="Effect matrix"),
    "surface": FigureSpec("surface", lambda: draw_surface_maps, report_title="Regional maps"),
    "groups": FigureSpec("groups", lambda: draw_group_comparison, condition="comparison"),
    "figure10": FigureSpec("meta", lambda: draw_meta_graphs, ("ng-em",), "request"),
    "figure11": FigureSpec("regions", lambda: draw_region_graph, ("ng-em",), "request"),
    "figure12": FigureSpec("regions", lambda: draw_region_graph, ("dynotears",), "request"),
}


def list_default_figures(*, has_comparison: bool) -> list[str]:
    """Return the names of the figures that a run draws unless other targets are given."""
    conditions = ("always", "comparison") if has_comparison else ("always",)
    return [name for name, spec in FIGURES.items() if spec.condition in conditions]


def list_figure_files(stem: str, formats: Sequence[str]) -> list[str]:
    """Return the paths that `write_figure` writes for `stem`: one per format, then the caption."""
    return [*(f"{stem}.{suffix}" for suffix in formats), f"{stem}_caption.txt"]


def draw_figure(kind: str, results: Sequence[MethodResults], settings: FigureSettings) -> Page:
    """Draw a figure by its `FigureSpec.kind`. The returned Matplotlib figure has a `caption` attribute."""
    specs = {spec.kind: spec for spec in FIGURES.values()}
    if kind not in specs:
        raise InputError(f"there is no plot {kind!r}. {format_suggestion(kind, specs)}")
    return specs[kind].get_renderer()(results, settings)


def write_figure(name: str, results: Sequence[MethodResults], directory: Path, settings: FigureSettings) -> None:
    """Draw FIGURES[name] and write its `list_figure_files` into `directory`."""
    page = draw_figure(FIGURES[name].kind, results, settings)
    save_figure(page, directory / name, settings)
    write_text(directory / f"{name}_caption.txt", page.caption.replace("\N{NO-BREAK SPACE}", " ") + "\n")
