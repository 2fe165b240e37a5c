"""The `squadtune` command. Each command imports what it needs, so that `--help` answers at once."""

import argparse
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from squadtune import flags
from squadtune.errors import UserError
from squadtune.terminal import results, run_command, say, table


def _show(arguments: argparse.Namespace, facts: Mapping[str, Any]) -> None:
    if arguments.json:
        print(json.dumps(facts))
        return
    width = max(map(len, facts))
    for name, value in facts.items():
        if value is not None and not isinstance(value, list):
            print(f"{name:{width}}  {round(value, 6) if isinstance(value, float) else value}")


def _presets(arguments: argparse.Namespace) -> None:
    from squadtune.presets import PRESETS, resolve

    if arguments.json:
        settings = {name: resolve({"preset": name}).in_effect() for name in PRESETS}
        print(json.dumps([{"name": name, **asdict(p), "settings": settings[name]} for name, p in PRESETS.items()]))
        return
    rows = [(name, p.data, p.paper and "{} / {}".format(*p.paper), p.about) for name, p in PRESETS.items()]
    results.print(table(["preset", "data", "paper EM / F1", "model"], rows))


def _data(arguments: argparse.Namespace) -> None:
    from squadtune.data.reading import read_examples

    examples = read_examples(arguments.file)
    counts = {label: examples.label_counts[label] for label in ("unanswerable", "repaired", "skipped")}
    sizes = {"questions": len(examples), "contexts": len(examples.contexts)}
    _show(arguments, sizes | counts | {"fingerprint": examples.fingerprint})


def _train(arguments: argparse.Namespace) -> None:
    from squadtune.presets import preset_named, refuse_idle, resolve

    changes = dict(arguments.set) | {"preset": arguments.preset}
    refuse_idle(changes, [resolve(changes)])

    from squadtune.export.single_run import train
    from squadtune.training.devices import device_type

    device, real = device_type(arguments.device), preset_named(arguments.preset).data
    source = flags.choose_source(arguments, real, device, f"squadtune train {arguments.preset}")
    _show(arguments, train(resolve(changes, demo=source.is_demo), source, device, arguments.results))


def _score(arguments: argparse.Namespace) -> None:
    from squadtune.data.reading import read_examples, read_predictions
    from squadtune.metrics import score

    gold, predictions = read_examples(arguments.gold), read_predictions(arguments.predictions)
    ids = gold.column("id")
    missing, unknown = len(set(ids) - predictions.keys()), len(predictions.keys() - set(ids))
    if missing == len(ids):
        raise UserError(f"No id in {arguments.predictions} is in {arguments.gold}. Check that they belong together.")
    if missing or unknown:
        say(f"{missing:,} questions have no prediction and count as wrong; {unknown:,} predictions match no question.")
    _show(arguments, score(gold.references, [predictions.get(name) for name in ids]))


def _evaluate(arguments: argparse.Namespace) -> None:
    from squadtune.data.reading import read_examples
    from squadtune.export.answering import load

    gold = read_examples(arguments.gold).sample(arguments.limit)
    model = load(arguments.model, device=arguments.device, abstain=gold.label_counts["unanswerable"] > 0)
    _show(arguments, model.evaluate(gold))


def _predict(arguments: argparse.Namespace) -> None:
    given = tuple(value is not None for value in (arguments.file, arguments.question, arguments.context))
    if given not in ((True, False, False), (False, True, True)):
        raise UserError("Give either a file of questions, or --question with --context.")

    from squadtune.data.reading import read_examples
    from squadtune.export.answering import load

    examples = read_examples(arguments.file, labelled=False) if arguments.file else None
    model = load(arguments.model, device=arguments.device)
    if examples is None:
        _show(arguments, asdict(model.answer(arguments.question, arguments.context)))
        return
    answers = dict(zip(examples.column("id"), model.answers(examples), strict=True))
    if arguments.json:
        print(json.dumps([{"id": name, **asdict(answer)} for name, answer in answers.items()]))
    else:
        print(json.dumps({name: answer.answer for name, answer in answers.items()}, indent=0))


def _leaderboard(arguments: argparse.Namespace) -> None:
    from squadtune.report.leaderboard import leaderboard_rows, leaderboard_view
    from squadtune.search.study import Study

    study = Study.open(arguments.results, arguments.name)
    trials = study.standing()
    if arguments.json:
        print(json.dumps(leaderboard_rows(trials)))
    else:
        results.print(leaderboard_view(study.header, trials))


def _ui(arguments: argparse.Namespace) -> None:
    from squadtune.tracking.ui import serve

    serve(arguments.results, arguments.name, arguments.port)


def _parser() -> argparse.ArgumentParser:
    parser = flags.Parser(prog="squadtune", description="Train, tune and use extractive question-answering models.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Callable[[argparse.Namespace], None], about: str) -> argparse.ArgumentParser:
        added = commands.add_parser(run.__name__.lstrip("_"), help=about, description=about)
        added.set_defaults(run=run)
        if run is not _ui:
            added.add_argument("--json", action="store_true", help="print the result as JSON")
        return added

    model_help = "a model folder, or a Hugging Face question-answering model"
    command(_presets, "List the models.")
    command(_data, "Check and describe a data file.").add_argument("file", type=Path)

    train = command(_train, "Train one model, without Ray.")
    train.add_argument("preset", help="see `squadtune presets`")
    flags.add_training(train)

    score = command(_score, "Score a predictions file as the official script does.")
    score.add_argument("gold", type=Path)
    score.add_argument("predictions", type=Path)

    evaluate = command(_evaluate, "Answer a file's questions and score the answers.")
    evaluate.add_argument("model", help=model_help)
    evaluate.add_argument("gold", type=Path)
    flags.add_limit(evaluate)
    flags.add_device(evaluate)

    predict = command(_predict, "Answer one question, or a file of them in the official predictions format.")
    predict.add_argument("model", help=model_help)
    predict.add_argument("file", type=Path, nargs="?")
    predict.add_argument("--question")
    predict.add_argument("--context")
    flags.add_device(predict)

    leaderboard = command(_leaderboard, "Rank a sweep's trials, also while it runs.")
    leaderboard.add_argument("name")
    flags.add_results(leaderboard)

    ui = command(_ui, "Serve the MLflow UI on this machine only, and print the leaderboard's link.")
    ui.add_argument("name", nargs="?", help="default: every sweep")
    ui.add_argument("--port", type=flags.positive_int, help="default: 5000, or any free port if that is taken")
    flags.add_results(ui)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    def dispatch() -> None:
        arguments = _parser().parse_args(argv)
        arguments.run(arguments)

    run_command(dispatch)
