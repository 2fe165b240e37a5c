"""The flags that `squadtune` and every sweep file share. Nothing slow is imported here."""

import argparse
import os
from pathlib import Path
from typing import Any, NoReturn, get_args

from squadtune.errors import UserError
from squadtune.evaluation.scoring_rules import ScoringRule
from squadtune.sweep.options import RunOptions, parse_duration


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See `{self.prog} --help`.")


class CommandParser(Parser):
    """Flags may stand between positional arguments, as in `add NAME --like 3 lr=0.01`."""

    _is_intermixing = False

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self._is_intermixing:  # Argparse calls back here for each of its two passes.
            return super().parse_known_args(args, namespace)
        self._is_intermixing = True
        try:
            return self.parse_known_intermixed_args(args, namespace)
        finally:
            self._is_intermixing = False


def whole_number(text: str, least: int = 0) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least {least}, not {text!r}")
    return int(text)


def positive_int(text: str) -> int:
    return whole_number(text, least=1)


def seconds(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, not {text!r}")
    return name.strip(), value.strip()


def _device(text: str) -> str:
    if text not in ("cpu", "cuda"):
        raise argparse.ArgumentTypeError(f"expected cpu or cuda, not {text!r}")
    return text


def add_device(parser: argparse.ArgumentParser) -> None:
    default = os.environ.get("SQUADTUNE_DEVICE") or None
    parser.add_argument("--device", type=_device, default=default, metavar="cpu|cuda", help="default: a GPU if any")


def add_results(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--results", type=Path, default=Path("results"), metavar="DIR", help="default: results")


def add_limit(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--limit", type=positive_int, metavar="N", help="use a fixed sample of N questions a split")


def add_set(parser: argparse.ArgumentParser) -> None:
    about = "fix a setting; repeatable"
    parser.add_argument("--set", type=assignment, action="append", default=[], metavar="KEY=VALUE", help=about)


def add_files(parser: argparse.ArgumentParser, flag: str, about: str) -> None:
    parser.add_argument(flag, type=Path, action="append", metavar="FILE", help=f"{about}; repeatable")


def add_scoring(parser: argparse.ArgumentParser) -> None:
    about = "what F1 counts (default: characters for Chinese, Japanese, Korean and Thai, otherwise squad's words)"
    parser.add_argument("--scoring", choices=get_args(ScoringRule), help=about)


def add_answering(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--abstain", action="store_true", help="let a Hugging Face model give no answer")
    add_set(parser)
    add_device(parser)


def add_data(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", choices=("squad", "squad2", "demo", "demo2"), help="default: SQuAD on a GPU, otherwise demo")
    add_files(parser, "--train", "your own training questions")
    add_files(parser, "--dev", "your own questions to score on (default: a tenth of --train)")
    add("--vectors", metavar="FILE|none", help="word vectors as text, or none to learn them (default: GloVe)")
    add_limit(parser)
    add_scoring(parser)


def add_training(parser: argparse.ArgumentParser) -> None:
    add_data(parser)
    add_set(parser)
    add_device(parser)
    add_results(parser)


def as_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those of the parsed flags that are options of a run."""
    keywords = {name: value for name, value in vars(arguments).items() if name in RunOptions.model_fields}
    return keywords | {"set": dict(arguments.set)}


def as_local_options(arguments: argparse.Namespace) -> RunOptions:
    """For work in this process, to which the environment's cluster and storage do not apply."""
    return RunOptions.of(**as_keywords(arguments), address="local", storage="")
