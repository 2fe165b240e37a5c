"""`Sweep`, which is all that a sweep file or a notebook needs."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Any

from squadtune.cli import terminal
from squadtune.cli.sweep_flags import parse_sweep_flags
from squadtune.errors import as_our_errors
from squadtune.sweep.definition import SweepDefinition, check_name
from squadtune.sweep.observer import Observer
from squadtune.sweep.options import RunOptions

if TYPE_CHECKING:
    from squadtune.sweep.result import Result


class Sweep(SweepDefinition):
    """A search over `space`, or a grid of `variants` by `seeds`. docs/sweeps.md has examples of both.

    Args:
        name: The sweep's folder in the results folder, and its experiment in MLflow.
        preset: The model whose settings are the starting point; see `squadtune presets`.
        space: The settings to search, each with `uniform`, `loguniform`, `integer` or `choice`.
        settings: Settings that are the same in every trial.
        trials: How many trials a search has.
        variants: In place of `space`: a name for each set of settings that a grid compares.
        seeds: How many seeds each variant runs on.
        paper_gains: By variant, a published gain to show beside ours.
        target_f1: Adds how many epochs each variant takes to reach this score.
        model: A builder of your own model, from the settings and the lexicon.
        own: Your model's own settings, with their defaults.
        first: Values of the searched settings to try before any proposal, as a list of dicts.
        objective: A dev score's name, or a function of the dict of scores. Higher is better.
        sampler: Any of Optuna's. By default its GPSampler, or its TPESampler for a space with branches.
        scheduler: `ASHA(...)`, or None to train every trial to its end.
    """

    def run(self, *, quiet: bool = False, **options: Any) -> "Result | None":
        """Runs the sweep, or continues it, and returns what it found.

        Args:
            **options: Every flag of the command line, as in `trials=20, time="30m", set={"epochs": 2}`. `--from` is
                `from_`. `train`, `dev` and `test` may each be a path, a DataFrame or a list of dicts.
            quiet: Prints nothing. Progress and warnings then go only to the logger named `squadtune`.

        Returns:
            The winner, the conclusion and the leaderboard. With `plan=True`, nothing.

        Raises:
            UserError: An option, a setting or the data is wrong.
            SweepError: The sweep could not go on. Calling `run` again continues it.
        """
        checked = RunOptions.of(**options)
        check_name(checked.name or self.name)

        with ExitStack() as held:
            held.enter_context(as_our_errors())
            if not quiet:
                held.enter_context(terminal.showing_log())
            self.check(checked.set)

            from squadtune.sweep.executors.tune_executor import TuneExecutor

            executor = held.enter_context(closing(TuneExecutor(checked.address)))
            if not checked.plan:
                executor.start_host()

            from squadtune.cli.display import SweepDisplay
            from squadtune.sweep.estimates import describe_plan
            from squadtune.sweep.launch import launch
            from squadtune.sweep.plan import make_plan

            plan = make_plan(self, checked, executor)
            if checked.plan:
                for line in describe_plan(plan):
                    print(line, flush=True)
                return None
            return launch(plan, executor, Observer() if quiet else SweepDisplay(checked))

    def main(self, argv: Sequence[str] | None = None, **defaults: Any) -> "Result | None":
        """Parses the command line, or `argv`, and calls `run`. An error ends the program with a message and a status.

        `defaults` are keywords of `run`, which the flags override.

        In a notebook, the kernel's own command line is ignored, and errors are raised as `run` raises them.
        """
        if "ipykernel" in sys.modules and sys.modules["IPython"].get_ipython():
            return self.run(**parse_sweep_flags(self.name, argv or [], defaults))
        with terminal.command():
            return self.run(**parse_sweep_flags(self.name, argv, defaults))
