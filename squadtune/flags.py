"""The command-line flags that `squadtune` and every sweep file share. Nothing slow is imported here."""

import argparse
import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from squadtune.errors import UserError
from squadtune.terminal import say

if TYPE_CHECKING:
    from squadtune.data.sources import Source

_SECONDS_IN = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See `{self.prog} --help`.")


def whole_number(text: str, least: int = 0) -> int:
    if not text.isdecimal() or int(text) < least:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least {least}, not {text!r}")
    return int(text)


def positive_int(text: str) -> int:
    return whole_number(text, least=1)


def seconds(text: str) -> float:
    part = r"(\d+(?:\.\d+)?)([smhd])"
    if not re.fullmatch(f"(?:{part})+", text) or not re.search("[1-9]", text):
        raise argparse.ArgumentTypeError(f"expected a time such as 90s, 30m or 1h30m, not {text!r}")
    return sum(float(amount) * _SECONDS_IN[unit] for amount, unit in re.findall(part, text))


def _assignment(text: str) -> tuple[str, str]:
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
    parser.add_argument("--set", type=_assignment, action="append", default=[], metavar="KEY=VALUE", help=about)


def add_training(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", choices=("squad", "squad2", "demo", "demo2"), help="default: SQuAD on a GPU, otherwise demo")
    add("--train", type=Path, metavar="FILE", help="your own training questions")
    add("--dev", type=Path, metavar="FILE", help="your own questions to score on (default: a tenth of --train)")
    add("--vectors", metavar="FILE|none", help="word vectors as text, or none to learn them (default: GloVe)")
    add_limit(parser)
    add_set(parser)
    add_device(parser)
    add_results(parser)


def choose_source(arguments: argparse.Namespace, real: str, device: str, command: str) -> "Source":
    """The data that the flags ask for, which is announced. `real` names the data set to use on a GPU."""
    from squadtune.data.sources import Source

    if arguments.data and (arguments.train or arguments.dev):
        raise UserError("Pass either --data or --train, not both.")
    if arguments.dev and not arguments.train:
        raise UserError("--dev needs --train. Pass both, or --train alone.")
    demo = real.replace("squad", "demo")
    chosen = arguments.data or arguments.train
    name = arguments.data if chosen else real if device == "cuda" else demo
    source = Source(name, arguments.train, arguments.dev, arguments.vectors, arguments.limit)
    say(f"Data: {source.title}")
    if not chosen and source.is_demo:
        say(f"With no GPU this runs a small model on generated data. For real SQuAD: {command} --data {real}")
    elif not chosen:
        say(f"For a quick try with no download: {command} --data {demo}")
    return source
