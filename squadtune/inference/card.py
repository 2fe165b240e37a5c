"""The README of an exported model."""

from squadtune.search.conclusion import Conclusion
from squadtune.search.records import UNTOUCHED, Trial
from squadtune.storage.model_folder import Manifest


def _code(text: object) -> str:
    """Markdown that shows the text as it is."""
    return "`" + " ".join(str(text).replace("`", "'").replace("|", "/").split()) + "`"


def _origin(trials: list[Trial]) -> str:
    numbers = ", ".join(str(trial.number) for trial in trials)
    if len(trials) > 1:
        return f"An ensemble of trials {numbers}, trained"
    return (
        "The encoder with no further training, scored"
        if trials[0].confirms == UNTOUCHED
        else f"Trial {numbers}, trained"
    )


def model_card(
    manifest: Manifest, sweep: str, trials: list[Trial], conclusion: Conclusion, in_transformers: bool
) -> str:
    settings = [member.in_effect() for member in manifest.members]
    splits = {"dev": manifest.dev}
    if conclusion.test and len(trials) == 1 and conclusion.test.is_of(trials[0]):
        splits["test"] = conclusion.test.scores
    builder = f", model={manifest.builder}" if manifest.builder else ""
    vectors = f" Word vectors: {_code(manifest.vectors)}." if manifest.vectors else ""
    abstains = "It never abstains." if manifest.threshold is None else "It abstains past a threshold chosen on dev."
    is_winner = conclusion.winner is not None and conclusion.winner.number == trials[0].number
    standing = "" if is_winner else "This is not the sweep's winner. "
    lines = [
        f"# Extractive question answering, from the sweep {_code(sweep)}",
        "",
        f"{_origin(trials)} on {_code(manifest.data)}.{vectors}",
        "",
        f"{standing}The sweep's conclusion: {_code(conclusion.text)}",
        "",
        "```python",
        "import squadtune",
        "",
        f'squadtune.load("this/folder"{builder}).answer("Who wrote it?", "Ada wrote it in 1843.")',
        "```",
        *(["", "It also loads with `transformers.AutoModelForQuestionAnswering`."] if in_transformers else []),
        "",
        "| split | questions | exact match | F1 |",
        "| --- | --- | --- | --- |",
        *(f"| {name} | {s['total']:,.0f} | {s['exact']:.2f} | {s['f1']:.2f} |" for name, s in splits.items()),
        "",
        f"The dev set chose this model, so its dev score is a little high. It only copies spans from the context, and "
        f"has been measured on no other kind of text. {abstains} The licences of its data and of any pretrained "
        "weights apply to it.",
        "",
        "| setting | value |",
        "| --- | --- |",
        *(f"| {name} | {', '.join(dict.fromkeys(_code(s.get(name)) for s in settings))} |" for name in settings[0]),
    ]
    return "\n".join(lines) + "\n"
