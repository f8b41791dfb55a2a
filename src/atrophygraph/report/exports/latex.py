"""The edge list as a LaTeX table, which compiles on its own and inside a manuscript."""

import math
import unicodedata
from collections.abc import Sequence
from textwrap import wrap
from typing import Any

import pandas as pd

from atrophygraph.core.errors import format_count
from atrophygraph.core.graphs import CausalGraph
from atrophygraph.report.effects import EFFECT_UNITS, drop_other_effects, get_effect_column
from atrophygraph.report.names import get_column_title, get_method_title

_MAX_ROW_LENGTH = 105  # characters of small type that fit across a page; further evidence is left to edges.tsv
_MAX_NAME_LENGTH = 32  # characters; a longer name is broken into lines
_MARKS = {
    "directed": (r"$\rightarrow$", ""),
    "partial": (r"$\circ\!\!\rightarrow$", "a cause or a latent confounder"),
    "undirected": (r"$\circ\!\!-\!\!\circ$", "direction unknown"),
    "bidirected": (r"$\leftrightarrow$", "a latent confounder"),
}
_DAGGER = r"$^\dagger$"
_ESCAPES = {
    **{character: f"\\{character}" for character in "_&%#${}"},
    **{character: f"{{{character}}}" for character in "[]*"},  # the row before would take these as options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\`{}",
    "-": "-{}",
}
_PREAMBLE = r"""% Compile this file on its own, or \input it in a document that loads the longtable package.
\expandafter\ifx\csname @nodocument\endcsname\relax
  \def\atrophygraphend{}
\else
  \documentclass{article}
  \usepackage[margin=15mm]{geometry}
  \usepackage{longtable}
  \def\atrophygraphend{\end{document}}
  \begin{document}
\fi
% A letter that pdfLaTeX cannot set appears as its code point.
\providecommand{\atrophygraphletter}[2]{\ifdefined\Umathchar#1\else
  \ifcsname u8:\detokenize{#1}\endcsname{\fontencoding{T1}\selectfont#1}\else[U+#2]\fi\fi}
"""


def format_edge_table(graph: CausalGraph, *, synthetic: bool) -> str:
    """Format the edges with as much of their evidence as fits, `stability` first."""
    edges = drop_other_effects(graph.edges)
    evidence = _select_columns(edges)
    header = ["Source", "", "Target", *(escape_latex(get_column_title(name)) for name in evidence)]
    columns = [
        [_format_name(str(source)) for source in edges["source"]],
        [_format_mark(kind, status) for kind, status in zip(edges["kind"], _get_statuses(edges), strict=True)],
        [_format_name(str(target)) for target in edges["target"]],
        *([_format_cell(value, name) for value in edges[name].tolist()] for name in evidence),
    ]
    rows = list(zip(*columns, strict=True))
    # Unprinted rows of the longest cells, by which the heading lines up in the first run of LaTeX.
    longest = zip(*(sorted(cells, key=len)[-8:] for cells in columns), strict=True)
    alignment = "lcl" + "".join("r" if pd.api.types.is_numeric_dtype(edges[name]) else "l" for name in evidence)
    heading = [r"\hline", _format_row(header), r"\hline"]
    lines = [
        r"\begingroup\footnotesize\setlength{\tabcolsep}{4pt}\renewcommand{\arraystretch}{1.15}",
        rf"\begin{{longtable}}{{{alignment}}}",
        *(" & ".join(cells) + r" \kill" for cells in longest),
        rf"\caption{{{_format_caption(graph, synthetic)}}}\\",
        *(*heading, r"\endfirsthead", *heading, r"\endhead", r"\hline", r"\endfoot"),
        *(map(_format_row, rows) if rows else [rf"\multicolumn{{{len(header)}}}{{l}}{{No edges were found.}} \\"]),
        r"\end{longtable}",
        r"\endgroup",
        r"\atrophygraphend",
    ]
    return _PREAMBLE + "\n".join(lines) + "\n"


def escape_latex(text: str) -> str:
    """Return LaTeX that prints `text` as it is."""
    return "".join(map(_escape_character, unicodedata.normalize("NFC", " ".join(text.split()))))


def _format_name(text: str) -> str:
    lines = [escape_latex(line) for line in wrap(text, _MAX_NAME_LENGTH)]
    return "".join(lines) if len(lines) < 2 else r"\begin{tabular}[t]{@{}l@{}}" + r"\\".join(lines) + r"\end{tabular}"


def _escape_character(character: str) -> str:
    if " " <= character <= "~":
        return _ESCAPES.get(character, character)
    if not character.isprintable():
        return " "
    if "À" <= character <= "ÿ" and character not in "ÐÞðþ":  # what LaTeX's default fonts can set
        return character
    return rf"\atrophygraphletter{{{character}}}{{{ord(character):04X}}}"


def _measure_column(column: pd.Series) -> int:
    """Return a column's width in characters, with its title and padding."""
    lengths = [9] if pd.api.types.is_float_dtype(column) else [len(str(value)) for value in column]
    return 2 + max([len(get_column_title(str(column.name))), *lengths])


def _select_columns(edges: pd.DataFrame) -> list[str]:
    """Return the evidence columns that fit: `stability` first, then from left to right."""
    name_lengths = [min(_measure_column(edges[end]), _MAX_NAME_LENGTH + 2) for end in ("source", "target")]
    available_length, selected = _MAX_ROW_LENGTH - sum(name_lengths) - 5, []
    for name in sorted(edges.columns[3:], key=lambda name: name != "stability"):
        if (length := _measure_column(edges[name])) <= available_length:
            selected.append(name)
            available_length -= length
    return [name for name in edges.columns if name in selected]


def _get_statuses(edges: pd.DataFrame) -> list[str]:
    return list(edges.get("status", [""] * len(edges)))


def _format_mark(kind: str, status: str) -> str:
    return _MARKS[kind][0] + (_DAGGER if status == "undecided" else "")


def _format_cell(value: Any, column: str) -> str:
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "--"
    if not isinstance(value, float):
        return escape_latex(str(value))
    if column == "stability":
        return f"${value:.2f}$"
    if math.isinf(value):
        return r"$\infty$" if value > 0 else r"$-\infty$"
    digits, _, exponent = f"{value:#.3g}".partition("e")
    return rf"${digits}\times10^{{{int(exponent)}}}$" if exponent else f"${digits.rstrip('.')}$"


def _format_row(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _format_caption(graph: CausalGraph, synthetic: bool) -> str:
    counts = f"{format_count(len(graph.edges), 'edge')} among {format_count(len(graph.regions), 'region')}"
    kinds = set(graph.edges["kind"])
    key = "".join(f" {mark}: {meaning}." for kind, (mark, meaning) in _MARKS.items() if meaning and kind in kinds)
    if "undecided" in _get_statuses(graph.edges):
        key += f" {_DAGGER}The data cannot tell whether the effect is direct."
    if column := get_effect_column(graph.edges):
        key += f" {get_column_title(column)}: {escape_latex(EFFECT_UNITS[column])}."
    return f"{escape_latex(get_method_title(graph.method))}: {counts}.{' Synthetic data.' if synthetic else ''}{key}"
