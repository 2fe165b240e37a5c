"""The commands of `squadtune`, and their flags."""

import argparse
from collections.abc import Callable
from pathlib import Path

from squadtune.cli import answer_commands, commands, flags, steering_commands


def build_parser() -> argparse.ArgumentParser:
    parser = flags.Parser(prog="squadtune", description="Train, tune and use extractive question-answering models.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND", parser_class=flags.CommandParser)

    def command(name: str, run: Callable[[argparse.Namespace], None], about: str) -> argparse.ArgumentParser:
        added = subparsers.add_parser(name, help=about, description=about)
        added.set_defaults(run=run)
        if name not in ("ui", "fetch"):
            added.add_argument("--json", action="store_true", help="print the result as JSON")
        return added

    model_help = "a model folder, or a Hugging Face question-answering model"
    command("presets", commands.run_presets, "List the models.")

    new = command("new", commands.run_new, "Write a sweep file to start from.")
    new.add_argument("name", type=Path, nargs="?", default="my_sweep", help="default: my_sweep, for my_sweep.py")
    new.add_argument("--preset", default="bidaf-conditioned", help="see `squadtune presets`")
    flags.add_data(new)
    flags.add_files(new, "--test", "questions to score the winner on")
    flags.add_set(new)

    data = command("data", commands.run_data, "Check and describe a data file.")
    data.add_argument("file", type=Path)
    flags.add_set(data)
    data.add_argument("--save-dev", type=Path, metavar="FILE.jsonl", help="save the questions that --train holds out")
    data.add_argument("--save-train", type=Path, metavar="FILE.jsonl", help="save the rest")

    train = command("train", commands.run_train, "Train one model, without Ray.")
    train.add_argument("preset", help="see `squadtune presets`")
    flags.add_training(train)

    command(
        "doctor",
        commands.run_doctor,
        "Check this machine's GPU: its driver, the LSTM kernel, CUDA graphs and the speed.",
    )

    score = command("score", answer_commands.run_score, "Score a predictions file as the official script does.")
    score.add_argument("gold", type=Path)
    score.add_argument("predictions", type=Path)
    flags.add_scoring(score)

    evaluate = command("evaluate", answer_commands.run_evaluate, "Answer a file's questions and score the answers.")
    evaluate.add_argument("model", help=model_help)
    evaluate.add_argument("gold", type=Path)
    flags.add_limit(evaluate)
    flags.add_scoring(evaluate)
    flags.add_answering(evaluate)

    predict = command(
        "predict",
        answer_commands.run_predict,
        "Answer one question, or a file of them in the official predictions format.",
    )
    predict.add_argument("model", help=model_help)
    predict.add_argument("file", type=Path, nargs="?")
    predict.add_argument("--question")
    predict.add_argument("--context", action="append", help="a passage; repeatable")
    predict.add_argument("--top-k", type=flags.positive_int, metavar="K", help="give the best K answers")
    flags.add_answering(predict)

    analyze = command(
        "analyze",
        answer_commands.run_analyze,
        "Write a page of a model's errors, or compare two models question by question.",
    )
    analyze.add_argument("model", help=f"{model_help}, or a predictions file")
    analyze.add_argument("gold", type=Path)
    analyze.add_argument("--against", metavar="MODEL", help="a second model or predictions file")
    analyze.add_argument("--out", type=Path, default=Path("analysis.html"), metavar="PAGE")
    flags.add_limit(analyze)
    flags.add_scoring(analyze)
    flags.add_answering(analyze)

    flags.add_results(
        command("list", steering_commands.run_list, "List the sweeps, with their states and best scores.")
    )
    add = command("add", steering_commands.run_add, "Queue a trial, also while the sweep runs.")
    stop = command("stop", steering_commands.run_stop, "Stop one trial, or end the sweep with its best model so far.")
    finish = command("finish", steering_commands.run_finish, "Have a paused or stopped trial trained to its end.")
    leaderboard = command("leaderboard", commands.run_leaderboard, "Rank a sweep's trials, also while it runs.")
    report = command("report", commands.run_report, "Write a sweep's report, one HTML page.")
    export = command("export", commands.run_export, "Write a sweep's winning model as a self-contained folder.")
    for about_a_sweep in (add, stop, finish, leaderboard, report, export):
        about_a_sweep.add_argument("name")
        flags.add_results(about_a_sweep)
    add.add_argument("params", type=flags.assignment, nargs="*", metavar="KEY=VALUE", help="the sampler picks the rest")
    add.add_argument("--like", type=flags.whole_number, metavar="N", help="start from the settings of trial N")
    stop.add_argument("trial", type=flags.whole_number, nargs="?", metavar="N", help="default: the whole sweep")
    finish.add_argument("trial", type=flags.whole_number, metavar="N")
    leaderboard.add_argument("--csv", action="store_true", help="print the result as CSV")
    export.add_argument("folder", type=Path)
    export.add_argument("--top", type=flags.positive_int, default=1, metavar="K", help="an ensemble of the best K")
    export.add_argument("--trial", type=flags.whole_number, metavar="N", help="this trial, in place of the winner")
    export.add_argument("--storage", metavar="URI", help="a running cluster sweep's (default: SQUADTUNE_STORAGE)")

    fetch = command("fetch", commands.run_fetch, "Bring sweeps from a cluster's storage into the results folder.")
    fetch.add_argument("storage", help="the folder or S3 URI that the sweep had as --storage")
    fetch.add_argument("name", nargs="?", help="default: every sweep")
    flags.add_results(fetch)

    ui = command("ui", commands.run_ui, "Serve the MLflow UI on this machine only, and print the leaderboard's link.")
    ui.add_argument("name", nargs="?", help="default: every sweep")
    ui.add_argument("--port", type=flags.positive_int, help="default: 5000, or any free port if that is taken")
    flags.add_results(ui)
    return parser
