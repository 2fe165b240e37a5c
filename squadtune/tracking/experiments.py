"""The experiment that holds a sweep. A tag ties the two together, so a user may rename it."""

import os
import re

from mlflow import MlflowClient
from mlflow.entities import Experiment, ViewType

from squadtune.search.records import SweepSpec
from squadtune.tracking.leaderboard_view import saved_view
from squadtune.tracking.runs import NOTE_TAG

_OUR_NOTE = re.compile(r"(\[Open the leaderboard\]\(\S+\), which is also under Views\.)?")
_KIND = {"mlflow.experimentKind": "custom_model_development"}  # Opens on runs, not on LLM traces.


def _holds_tag(spec: SweepSpec) -> str:
    """The UI neither shows nor edits tags that begin with `mlflow.`."""
    return f"mlflow.squadtune.{spec.id}"


def _view_tag(spec: SweepSpec) -> str:
    return f"mlflow.sharedViewState.{spec.id}"


def find_experiment(client: MlflowClient, spec: SweepSpec) -> Experiment | None:
    """Also one that has been deleted."""
    for tag in (_holds_tag(spec), _view_tag(spec)):
        if found := client.search_experiments(ViewType.ALL, filter_string=f"tags.`{tag}` LIKE '%'"):
            return found[0]
    return None


def leaderboard_link(experiment_id: str, spec: SweepSpec, *, has_view: bool = True) -> str:
    view = f"viewStateShareKey={spec.id}&" if has_view else ""
    return f"#/experiments/{experiment_id}/runs?{view}workflowType=machine_learning"


def link_to(experiment: Experiment, spec: SweepSpec) -> str:
    return leaderboard_link(experiment.experiment_id, spec, has_view=_view_tag(spec) in experiment.tags)


def _named_experiment(client: MlflowClient, spec: SweepSpec, artifact_location: str | None) -> Experiment:
    if chosen_id := os.environ.get("MLFLOW_EXPERIMENT_ID"):
        return client.get_experiment(chosen_id)
    name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or spec.name
    found = client.get_experiment_by_name(name)
    if found and found.lifecycle_stage == "deleted":  # It stays so, and keeps its name.
        name = f"{name} ({spec.id[:6]})"
        found = client.get_experiment_by_name(name)
    return found or client.get_experiment(client.create_experiment(name, artifact_location, _KIND))


def open_experiment(client: MlflowClient, spec: SweepSpec, artifact_location: str | None) -> Experiment:
    """The view and the description are written once, and are the user's from then on."""
    experiment = find_experiment(client, spec) or _named_experiment(client, spec, artifact_location)
    if experiment.lifecycle_stage == "deleted" or _holds_tag(spec) in experiment.tags:
        return experiment
    is_its_own = experiment.name == spec.name
    has_others = any(tag.startswith("mlflow.squadtune.") for tag in experiment.tags)
    view_name = "Leaderboard" if is_its_own and not has_others else f"Leaderboard of {spec.name} ({spec.id[:6]})"
    tags = {_view_tag(spec): saved_view(spec, view_name)}
    # The description leads to the latest sweep of this name, unless a user has written one.
    if is_its_own and _OUR_NOTE.fullmatch(experiment.tags.get(NOTE_TAG, "")):
        link = leaderboard_link(experiment.experiment_id, spec)
        tags[NOTE_TAG] = f"[Open the leaderboard]({link}), which is also under Views."
    tags[_holds_tag(spec)] = spec.name  # Last, since it says that the others are there.
    for key, value in tags.items():
        client.set_experiment_tag(experiment.experiment_id, key, value)
    return experiment
