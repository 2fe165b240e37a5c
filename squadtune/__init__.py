"""Hyperparameter sweeps for extractive question answering.

Names are imported on first use, so that `--help` does not wait for torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from squadtune.export.answering import load as load
    from squadtune.export.exporting import export_model as export_model
    from squadtune.models.build import build_model as build_model
    from squadtune.report.leaderboard import leaderboard as leaderboard
    from squadtune.search.space import choice as choice
    from squadtune.search.space import loguniform as loguniform
    from squadtune.search.space import uniform as uniform
    from squadtune.sweep.definition import Sweep as Sweep

_HOMES = {
    "Sweep": "sweep.definition",
    "build_model": "models.build",
    "choice": "search.space",
    "export_model": "export.exporting",
    "leaderboard": "report.leaderboard",
    "load": "export.answering",
    "loguniform": "search.space",
    "uniform": "search.space",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'squadtune' has no attribute {name!r}")
    return getattr(import_module(f"squadtune.{_HOMES[name]}"), name)
