import re

import pytest
import yaml

from atrophygraph.core.config import load_config
from atrophygraph.core.errors import InputError
from atrophygraph.core.provenance import PACKAGE, get_bundled_path
from atrophygraph.core.settings import Config


def study(directory, text, encoding="utf-8"):
    (directory / "study.yaml").write_bytes(text.encode(encoding))
    return load_config(directory / "study.yaml")


def test_load_config_study_file_overrides_only_what_it_names(tmp_path):
    config = study(tmp_path, "discovery:\n  k: 3\npairing:\n  # tolerance_days: 3\n")
    expected = load_config().model_dump()
    expected["discovery"]["k"] = 3
    assert config.model_dump() == expected


def test_load_config_relative_paths_start_at_the_study_file(tmp_path):
    (tmp_path / "mine").mkdir()
    config = study(tmp_path, "input:\n  path: d'été/\n  metadata: a.csv\natlases: [AAL90, mine]\n")
    assert (config.input.path, config.input.metadata) == (tmp_path / "d'été", (tmp_path / "a.csv",))
    assert config.atlases == ("aal90", str(tmp_path / "mine"))


def test_load_config_numeric_labels_stay_text(tmp_path):
    config = study(tmp_path, "pairing:\n  visits: [00, 010]\n  keep: {site: [NO, 1.50], group: AD}\n")
    assert config.pairing.visits == ("00", "010")
    assert config.pairing.keep == {"site": ("NO", "1.50"), "group": ("AD",)}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_load_config_windows_encodings_are_read(tmp_path, encoding):
    assert study(tmp_path, "figures:\r\n  font: Café\r\n", encoding).figures.font == "Café"


def test_load_config_study_file_overrides_its_preset(tmp_path):
    config = study(tmp_path, "preset: adni-paper\ndiscovery:\n  k: 3\n")
    assert (config.discovery.methods[0], config.discovery.k) == ("proxy-published", 3)


def test_load_config_text_overrides_are_converted():
    config = load_config(discovery={"k": "2", "methods": "proxy"}, demo={"reverse": "true"})
    assert (config.discovery.k, config.discovery.methods, config.demo.reverse) == (2, ("proxy",), True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pairing:\n  intervall_days: 3\n", "Did you mean 'pairing.interval_days'"),
        ("k: 2\n", "Did you mean 'discovery.k'"),
        ("discovery.k: 2\n", "on two lines"),
        ("input: adni/\n", "it is a heading"),
        ("discovery:\n  k: 0\n", "discovery.k is '0'"),
        ("seed: 1\nseed: 2\n", "set twice"),
        ("input:\n\tpath: a\n", "Indent with spaces"),
        ("just words\n", "holds no settings"),
    ],
)
def test_load_config_invalid_setting_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=rf"(?s)study\.yaml.*{re.escape(message)}"):
        study(tmp_path, text)


def test_load_config_every_setting_has_a_default_and_is_read():
    defaults = yaml.safe_load(get_bundled_path("config.yaml").read_text())
    assert set(defaults) == set(Config.model_fields)
    files = [*PACKAGE.rglob("*.py"), *get_bundled_path("workflow").rglob("*.smk")]
    source = "".join(file.read_text() for file in files if file.name != "settings.py")
    names = [name for section in defaults.values() if isinstance(section, dict) for name in section]
    assert [name for name in names if f".{name}" not in source] == []


ALIAS_CHAIN = "".join(f"a{level}: &a{level} [{f'*a{level - 1},' * 9}]\n" for level in range(1, 12))


@pytest.mark.parametrize(
    "text",
    ["input: " + "[" * 2000 + "]" * 2000, "input: " + "{a: " * 2000 + "}" * 2000, f"a0: &a0 [x]\n{ALIAS_CHAIN}"],
    ids=["lists", "mappings", "aliases"],
)
def test_load_config_oversized_yaml_is_rejected(tmp_path, text):
    with pytest.raises(InputError, match=r"study\.yaml: is past the limit"):
        study(tmp_path, text)


def test_load_config_ordinary_alias_is_expanded(tmp_path):
    config = study(tmp_path, "pairing: {keep: {dx: &groups [AD, CN]}}\nevidence: {groups: *groups}\n")
    assert config.evidence.groups == ("AD", "CN")
