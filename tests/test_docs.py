"""The manual's examples run, and its tables are whole."""

import re
import runpy
import shlex

import pytest
from support import PAGES, ROOT, blocks, tiny, trained, worker_cache

from squadtune.cli.parser import build_parser
from squadtune.cli.sweep_flags import parse_sweep_flags
from squadtune.data.reading import read_examples
from squadtune.presets import PRESETS, resolve
from squadtune.settings import Settings

SWEEPS = [code for _, code in blocks("python") if "Sweep(" in code]


@pytest.mark.parametrize("code", SWEEPS, ids=["whole model", "search", "own search", "grid"])
def test_example_sweeps_plan_and_their_models_train(code, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(code, names := {"__name__": "example"})
    (sweep := names["sweep"]).main(["--plan"])
    assert f"results/{sweep.name}-demo" in capsys.readouterr().out
    settings = tiny().model_copy(update={"own": sweep.own})
    assert trained(worker_cache(builder=sweep.model), settings, tmp_path).finished


@pytest.mark.parametrize(("suffix", "content"), blocks("csv", "jsonl", "json"), ids=["csv", "jsonl", "json"])
def test_example_files_are_read(suffix, content, tmp_path):
    (tmp_path / f"example.{suffix}").write_text(content)
    assert read_examples(tmp_path / f"example.{suffix}").references[0] == ["1815"]


def commands():
    lines = [line for _, code in blocks("sh") for line in code.replace("\\\n", "").splitlines()]
    found = (
        re.search(r"\b(squadtune [a-z]+|python sweeps/).*?(?=\s+#|'$|$)", line.replace("cd squadtune", ""))
        for line in lines
        if "aws" not in line and "ray job" not in line
    )
    return sorted(
        {
            match[0].replace("$DATA", "--train t --dev d").replace("$SMALL", "").replace("$SHORT", "")
            for match in found
            if match
        }
    )


@pytest.mark.parametrize("command", commands())
def test_commands_name_real_flags_and_settings(command):
    program, *arguments = shlex.split(command)
    if program == "squadtune":
        parsed = build_parser().parse_args(arguments)
        assert resolve(dict(getattr(parsed, "set", ())) | {"preset": getattr(parsed, "preset", "bidaf")})
    else:
        sweep = runpy.run_path(str(ROOT / arguments[0]))["sweep"]
        assert sweep.models(parse_sweep_flags(sweep.name, arguments[1:])["set"])


def test_every_setting_and_preset_is_documented():
    named = set(re.findall(r"`([\w-]+)`", (ROOT / "docs" / "settings.md").read_text()))
    assert {*Settings().flat(), *PRESETS} <= named


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    targets = [target.partition("#")[0] for target in re.findall(r"\]\(([^)]+)\)", page.read_text())]
    assert [target for target in targets if not (page.parent / target).exists()] == []
