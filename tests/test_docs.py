"""The manual's examples run, and its tables are whole."""

import re

import pytest
from support import ROOT, tiny, trained, workbench

from squadtune.data.reading import read_examples
from squadtune.presets import PRESETS
from squadtune.settings import Settings

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(*languages):
    fenced = rf"```({'|'.join(languages)})\n(.*?)```"
    return [found for page in PAGES for found in re.findall(fenced, page.read_text(), re.DOTALL)]


@pytest.mark.parametrize(
    "code", [code for _, code in blocks("python") if "Sweep(" in code], ids=["whole model", "search", "grid"]
)
def test_example_sweeps_plan_and_their_models_train(code, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(code, names := {"__name__": "example"})
    (sweep := names["sweep"]).main(["--plan"])
    assert f"results/{sweep.name}-demo" in capsys.readouterr().out
    settings = tiny().model_copy(update={"own": sweep.own})
    assert trained(workbench(builder=sweep.model), settings, tmp_path).finished


@pytest.mark.parametrize(("suffix", "content"), blocks("csv", "jsonl", "json"), ids=["csv", "jsonl", "json"])
def test_example_files_are_read(suffix, content, tmp_path):
    (tmp_path / f"example.{suffix}").write_text(content)
    assert read_examples(tmp_path / f"example.{suffix}").references[0] == ["1815"]


def test_every_setting_and_preset_is_documented():
    named = set(re.findall(r"`([\w-]+)`", (ROOT / "docs" / "settings.md").read_text()))
    assert {*Settings().flat(), *PRESETS} <= named


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = [target.partition("#")[0] for target in re.findall(r"\]\(([^)]+)\)", page.read_text())]
    assert [target for target in targets if not (page.parent / target).exists()] == []
