import pytest

from atrophygraph.core import code_version

SOURCES = {
    "__init__.py": "",
    "pipeline.py": "lazy from atrophygraph import figures, stage\ndef measure(): stage.run()\ndef draw(): figures.x\n",
    "figures.py": "x = 1\n",
    "stage/__init__.py": "lazy from atrophygraph.stage.solver import run\n",
    "stage/solver.py": "import scipy\nlazy from atrophygraph.helpers import SCALE\ndef run():\n    return 1\n",
    "stage/template.txt": "data",
    "helpers.py": "SCALE = 2\n",
}


def compute_version(directory, monkeypatch, edits=(), scipy_version="1"):
    for name, text in (SOURCES | dict(edits)).items():
        (path := directory / "atrophygraph" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.setattr(code_version, "PACKAGE", directory / "atrophygraph")
    monkeypatch.setattr(code_version, "get_library_versions", lambda names: dict.fromkeys(names, scipy_version))
    clear_caches()
    try:
        return code_version.compute_code_version("pipeline.measure")
    finally:
        clear_caches()


def clear_caches():
    for function in vars(code_version).values():
        getattr(function, "cache_clear", lambda: None)()


@pytest.mark.parametrize(
    ("name", "old", "new", "is_relevant"),
    [
        ("stage/solver.py", "    return 1", '    """A docstring."""\n    # A comment.\n    return (1)', False),
        ("stage/solver.py", "import scipy", '"""A docstring."""\nimport scipy', False),
        ("figures.py", "1", "2", False),
        ("pipeline.py", "figures.x", "figures.y", False),
        ("pipeline.py", "stage.run()", "stage.run(2)", True),
        ("stage/solver.py", "return 1", "return 2", True),
        ("stage/template.txt", "data", "other", True),
        ("helpers.py", "2", "3", True),
    ],
)
def test_compute_code_version_changes_only_with_reachable_code(tmp_path, monkeypatch, name, old, new, is_relevant):
    edited = compute_version(tmp_path / "edited", monkeypatch, {name: SOURCES[name].replace(old, new)})
    assert (edited != compute_version(tmp_path / "original", monkeypatch)) == is_relevant


def test_compute_code_version_changes_with_imported_library(tmp_path, monkeypatch):
    assert compute_version(tmp_path, monkeypatch, scipy_version="2") != compute_version(tmp_path, monkeypatch)
