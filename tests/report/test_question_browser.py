"""What a reader does with the list of questions."""

import json

import pytest
from support import command_json, squad_json

from squadtune.data.examples import Examples, Question, Reference
from squadtune.report import question_list
from squadtune.report.mistakes import cases

pytestmark = pytest.mark.xdist_group("question browser")


@pytest.fixture
def page(browser, tmp_path, capsys, monkeypatch):
    """Of 100 questions, a is right on the first 70 and b on the first 10. Their wrong answers differ in kind."""
    monkeypatch.chdir(tmp_path)
    asked = [(f"😀 Then {n} <b>cats</b> sat.", "How many?" if n % 2 else "What number?", str(n)) for n in range(100)]
    (tmp_path / "gold.json").write_text(squad_json(asked))
    (tmp_path / "a.json").write_text(json.dumps({f"q{n}": str(n) if n < 70 else "sat" for n in range(100)}))
    (tmp_path / "b.json").write_text(json.dumps({f"q{n}": str(n) if n < 10 else f"Then {n}" for n in range(100)}))
    command_json(capsys, "analyze", "a.json", "gold.json", "--against", "b.json")
    opened = browser.new_page(viewport={"width": 390, "height": 800})
    opened.goto((tmp_path / "analysis.html").as_uri())
    opened.wait_for_selector(".case")
    return opened


def test_filters_combine_with_the_search_and_count_every_question(page):
    def count():
        return page.locator("#count").inner_text()

    assert count() == "100 of 100 questions match. The first 20 are shown."
    assert "a.json is better (60)" in page.get_by_label("Comparison").inner_text()
    page.get_by_label("Comparison").select_option("both miss")
    assert count().startswith("30 of 100") and "wrong place (30)" in page.get_by_label("Outcome of a.json").inner_text()
    page.click("#more")
    assert page.locator(".case").count() == 30 and page.locator("#more").is_hidden()
    page.get_by_label("Question word").select_option("how many")
    page.fill("#search", "then 9")
    assert count() == "5 of 100 questions match."
    page.get_by_label("Comparison").select_option("")
    page.get_by_label("Question word").select_option("")
    page.fill("#search", "wrong place")
    assert count().startswith("30 of 100")


def test_marks_lie_on_the_right_characters_and_the_page_fits_a_phone(page):
    page.fill("#search", "then 42")
    context = page.locator(".case p").last
    assert context.inner_text() == "😀 Then 42 <b>cats</b> sat."
    assert context.locator(".gold.first").inner_text() == "42"
    assert "".join(context.locator(".second").all_text_contents()) == "Then 42"
    assert page.locator(".case .tag").all_inner_texts() == ["right", "too long, F1 67"]
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_a_list_that_would_swell_the_page_is_sampled(monkeypatch):
    monkeypatch.setattr(question_list, "_MOST_BYTES", 2000)
    examples = Examples.of(Question(f"{n**9}?", f"{n**7} cats", [Reference("cats")]) for n in range(400))
    found = question_list.list_questions([("a", cases(examples, ["cats"] * 400))])
    assert 1 < found.shown < found.total == 400 and len(found.packed) < 2700
