import json
import re

import pytest
from support import command_json, shared, squad_json

from squadtune.data.examples import Examples, Question, Reference
from squadtune.data.reading import read_examples, read_predictions
from squadtune.report.mistakes import cases, summarise

CONTEXT = "Tesla studied modern alternating current systems in Graz, not in Prague."


@pytest.mark.parametrize(
    ("references", "answer", "kind"),
    [
        (["alternating current"], "alternating current", "right"),
        (["alternating current"], "modern alternating current", "too long"),
        (["alternating current"], "current", "too short"),
        (["alternating current"], "current systems", "shifted"),
        (["in Graz"], "in Prague", "wrong place"),
        (["Graz"], "Vienna", "not in the context"),
        (["Graz"], "", "false abstention"),
        ([], "Graz", "false answer"),
        ([], "", "right"),
    ],
)
def test_errors_are_sorted_and_marked(references, answer, kind):
    (case,) = cases(Examples.of([Question("What?", CONTEXT, [Reference(text) for text in references])]), [answer])
    assert case.kind == kind
    assert CONTEXT[slice(*case.gold or (0, 0))] == "".join(references)
    assert CONTEXT[slice(*case.span or (0, 0))] == (answer if answer in CONTEXT else "")


def test_breakdowns_and_references_that_disagree():
    asked = [("In what city?", ["Graz", "in Graz"]), ("To whom?", ["Tesla", "Prague"]), ("Name it.", [])]
    examples = Examples.of(Question(text, CONTEXT, [Reference(each) for each in answers]) for text, answers in asked)
    summary = summarise(cases(examples, ["Graz", "modern", ""]))
    assert {word: group["f1"] for word, group in summary["by"]["question word"].items()} == {
        "what": 100,
        "who": 0,
        "other": 100,
    }
    assert list(summary["by"]["answer length, words"]) == ["no answer", "1"]
    assert summary["disputed"] == {"questions": 1, "exact": 0, "f1": 0}


def test_two_models_are_compared_question_by_question(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gold.json").write_text(squad_json([(f"{n} <b>cats</b> sat.", "How many?", str(n)) for n in range(40)]))
    for name, right in (("a.json", range(30)), ("b.json", [0, 39])):
        (tmp_path / name).write_text(json.dumps({f"q{n}": str(n) if n in right else "sat" for n in range(40)}))
    facts = command_json(capsys, "analyze", "a.json", "gold.json", "--against", "b.json")
    assert facts["outcomes"] == {"same F1": 10, "first is better": 29, "second is better": 1}
    assert facts["lead"]["value"] == 70 > facts["lead"]["margin"]
    assert facts["verdict"].startswith("a.json is better than b.json, by 70.00 ±")
    swapped = command_json(capsys, "analyze", "b.json", "gold.json", "--against", "a.json")
    assert swapped["verdict"] == facts["verdict"] and facts["verdict"] in (tmp_path / "analysis.html").read_text()


@pytest.mark.parametrize("restyle", [str.lower, lambda text: re.sub(r"(\W)", r" \1 ", text)], ids=["lower", "spaced"])
def test_restyled_predictions_are_found_in_the_same_places(restyle):
    gold = read_examples(shared("squad/dev-v1.1.json.xz")).sample(1500)
    answers = read_predictions(shared("predictions/match-lstm-v1.1.json"), gold)
    as_given = cases(gold, answers)
    restyled = cases(gold, list(map(restyle, answers)))
    assert [case.span for case in restyled] == [case.span for case in as_given]
    assert sum(case.span is None for case in as_given) < 10


@pytest.mark.parametrize("answer", ["graz , not", "GRAZ,NOT", "Gráz,  not"])
def test_case_spacing_and_accents_do_not_make_an_answer_the_wrong_place(answer):
    (case,) = cases(Examples.of([Question("Where?", CONTEXT, [Reference("Graz")])]), [answer])
    assert case.kind == "too long" and CONTEXT[slice(*case.span)] == "Graz, not"


def test_a_missing_prediction_is_not_the_models_mistake(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gold.json").write_text(squad_json([(f"{n} cats sat.", "How many?", str(n)) for n in range(10)]))
    for name, count in (("half.json", 5), ("all.json", 10)):
        (tmp_path / name).write_text(json.dumps({f"q{n}": str(n) for n in range(count)}))
    facts = command_json(capsys, "analyze", "half.json", "gold.json", "--against", "all.json")
    half = facts["models"]["half.json"]
    assert half["kinds"] == {"right": 5, "no prediction": 5}
    assert half["by"]["question word"] == {"how many": {"questions": 5, "exact": 100, "f1": 100}}
    assert facts["outcomes"] == {"same F1": 5, "not predicted by both": 5} and facts["lead"]["value"] == 0
