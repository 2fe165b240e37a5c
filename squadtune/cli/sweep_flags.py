"""The command line of a sweep file."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from squadtune.cli import flags


def parse_sweep_flags(
    name: str, argv: Sequence[str] | None, defaults: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The keywords for `Sweep.run`: the `defaults`, and over them the flags that are given."""
    about = f"Runs the sweep {name}. Run it again to resume it, or with a larger budget to extend it."
    parser = flags.Parser(description=about.replace("%", "%%"))
    flags.add_training(parser)
    add = parser.add_argument
    add("--trials", type=flags.positive_int, metavar="N", help="the number of trials")
    add("--time", type=flags.seconds, metavar="30m", help="the longest to run, over all launches")
    add("--cost", type=float, metavar="DOLLARS", help="the most to spend on workers, over all launches")
    add("--price", type=float, metavar="DOLLARS", help="what a worker costs an hour (default: SQUADTUNE_PRICE)")
    add("--parallel", type=flags.positive_int, metavar="N", help="trials at a time (default: one a GPU, or a core)")
    add("--gpus-per-trial", type=float, metavar="X", help="a fraction lets trials share a GPU")
    add("--stall", type=flags.seconds, metavar="15m", help="fail a trial whose batch takes longer")
    add("--name", help="the sweep's folder in --results")
    add("--from", dest="from_", metavar="NAME", help="start from that sweep's trials in this space")
    add("--confirm", type=flags.whole_number, metavar="K", help="retrain the best K on fresh seeds (default: 2)")
    add("--folds", type=flags.whole_number, metavar="K", help="confirm on K splits by document; 0 for fresh seeds")
    add("--refit", action="store_true", help="also train the winner on train and dev together, into refit/")
    flags.add_files(parser, "--test", "questions to score the winner on, and nothing else")
    add("--address", help="a Ray cluster: auto or HOST:PORT (default: local)")
    add("--storage", metavar="URI", help="a folder or S3 URI that every node can reach")
    add("--tracking-uri", metavar="URI", help="an MLflow server (default: DIR/mlflow.db)")
    add("--plan", action="store_true", help="say what would run and what it would take, and stop")
    argv = list(sys.argv[1:] if argv is None else argv)
    parsed = flags.as_keywords(parser.parse_args(argv))
    given = {key: value for key, value in parsed.items() if value != parser.get_default(key)}
    keywords = dict(defaults or {})
    if given.keys() & {"data", "train"}:  # Other data replaces all of the file's.
        keywords = {key: value for key, value in keywords.items() if key not in ("data", "train", "dev")}
    return keywords | given | {"set": dict(keywords.get("set", {})) | parsed["set"], "argv": argv}
