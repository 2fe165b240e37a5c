"""Everything that is settled before a sweep starts: its data, models, rungs, budget and resources."""

import copy
import itertools
import logging
import math
import time
import uuid
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from squadtune.data.checks import warn_of_overlap
from squadtune.data.corpus import Corpus, prepare
from squadtune.data.examples import Examples
from squadtune.data.limits import raised_limits
from squadtune.data.reading import read_checked
from squadtune.data.sources import Source
from squadtune.devices.selection import device_type
from squadtune.errors import UserError
from squadtune.evaluation import metrics
from squadtune.evaluation.objective import F1, Objective
from squadtune.evaluation.scoring_rules import DESCRIPTIONS
from squadtune.models.build import Builder
from squadtune.presets import preset_named
from squadtune.search.arms import CONFIRMING_SEEDS, confirming_runs
from squadtune.search.branches import corners, merged
from squadtune.search.budget import format_dollars, format_duration
from squadtune.search.designs import design_of
from squadtune.search.designs.search import USUALLY_CONFIRMED
from squadtune.search.records import Record, SweepSpec
from squadtune.search.space import Space
from squadtune.settings import SHAPING_THE_INPUT, InputKind, Settings, Value
from squadtune.storage.store import Store
from squadtune.sweep.definition import SweepDefinition
from squadtune.sweep.executors.base import ClusterSize, Executor
from squadtune.sweep.fingerprint import code_fingerprint
from squadtune.sweep.folds import choose_folds
from squadtune.sweep.options import RunOptions
from squadtune.sweep.resources import Resources, choose_resources
from squadtune.sweep.rungs import choose_rungs

logger = logging.getLogger(__name__)

_RECORDED_VERSIONS = "squadtune", "torch", "transformers", "ray", "optuna", "mlflow"


@dataclass(frozen=True)
class Plan:
    options: RunOptions
    spec: SweepSpec
    folder: Path
    remote: Store | None  # The sweep's folder in shared storage.
    corpora: dict[InputKind, Corpus]
    test: Examples | None
    builder: Builder | None
    code: str  # The builder's fingerprint.
    objective: Objective
    first: list[dict[str, Value]]
    sampler: Any
    trials: int
    confirm: int
    refit: bool
    resources: Resources

    @property
    def seconds(self) -> float:
        return self.options.time or math.inf

    @property
    def dollars(self) -> float:
        return self.options.cost or math.inf

    def refuse_cost_without_price(self, earlier: Record | None) -> None:
        """An earlier launch may have given the price."""
        if self.options.cost and not (self.options.price or (earlier and earlier.progress.price)):
            raise UserError("--cost needs what a worker costs an hour. Pass --price, or set SQUADTUNE_PRICE.")

    def progress_changes(self, record: Record) -> dict[str, Any]:
        """What this launch decides. A price stays until another is given, and the first covers earlier launches."""
        progress = record.progress
        price = self.options.price or progress.price
        held = progress.worker_seconds or sum(trial.seconds for trial in record.trials if not trial.origin)
        dollars = progress.dollars if progress.price else held * (price or 0) / 3600
        return {
            "confirm": self.confirm,
            "refit": self.refit,
            "price": price,
            "worker_seconds": held,
            "dollars": dollars,
        }

    def continuing(self, record: Record) -> Self:
        """A sweep keeps what was decided for it, and leaving out --confirm or --refit does not undo an earlier one."""
        spec = record.spec
        confirm = max(self.confirm, record.progress.confirm) if self.options.confirm is None else self.confirm
        refit = self.refit or record.progress.refit
        corpora = {kind: corpus.scored_by(spec.scoring) for kind, corpus in self.corpora.items()}
        if spec.folds or refit:
            corpora = {kind: corpus.with_pool(spec.folds) for kind, corpus in corpora.items()}
        test = self.test and self.test.scored_by(spec.scoring)
        return replace(self, spec=spec, confirm=confirm, refit=refit, corpora=corpora, test=test)

    def lines(self) -> Iterator[str]:
        corpus = next(iter(self.corpora.values()))
        sizes = f"{len(corpus.train.examples):,} to train on, {len(corpus.dev.examples):,} to score on"
        yield f"Questions: {sizes}" + (f"; word vectors: {self.spec.vectors}" if self.spec.vectors else "")
        yield from design_of(self.spec).plan_lines()
        if self.spec.scoring != "squad":
            yield f"Scoring: {DESCRIPTIONS[self.spec.scoring]}; --scoring squad counts words"
        if self.spec.starts_trained:
            yield "Baseline: the encoder as it is, since it already answers questions"
        if self.objective != F1:
            yield f"Objective: {self.objective}"
        if self.sampler:
            yield f"Sampler: {type(self.sampler).__name__}"
        limits = [str(self.trials)]
        limits += [format_duration(self.seconds)] if self.options.time else []
        limits += [format_dollars(self.dollars)] if self.options.cost else []
        yield f"Trials: {' or '.join(limits)}{', whichever ends first' if limits[1:] else ''}; {self.resources}"
        if self.confirm:
            best = "the best settings" if self.confirm == 1 else f"the best {self.confirm} settings"
            best += "" if self.spec.starts_trained else " and the preset's own"
            runs = f"{self.spec.folds} folds by document" if self.spec.folds else f"{CONFIRMING_SEEDS} fresh seeds"
            yield f"Then: {best}, on {runs} each"
        if self.refit:
            yield "Last: the winner again, on train and dev together"
        yield f"Results: {self.folder}" + (f", kept in {self.remote.label} too" if self.remote else "")


def _cluster_device(options: RunOptions, cluster: ClusterSize) -> str:
    """The cards are the workers', and each worker checks its own."""
    if not (options.device or cluster.gpus or cluster.cpus):
        raise UserError("The cluster has no worker now. Pass --device cuda or --device cpu, to say what to wait for.")
    device = options.device or ("cuda" if cluster.gpus else "cpu")
    if device == "cpu" and options.data is None and options.train is None:
        raise UserError(
            "This sweep would train on the cluster's CPUs. Pass --device cuda to wait for GPUs, "
            "or say what to train on: --data squad, --train FILE or --data demo."
        )
    return device


def _choose_device(options: RunOptions, cluster: ClusterSize | None) -> str:
    device = device_type(options.device) if cluster is None else _cluster_device(options, cluster)
    if options.gpus_per_trial is not None and device == "cpu":
        raise UserError("--gpus-per-trial needs a GPU, and this sweep runs on the CPU. Leave it out.")
    return device


def choose_source(options: RunOptions, real: str, device: str) -> Source:
    """The data that the options ask for, which is announced. `real` names the data set to use on a GPU."""
    demo = real.replace("squad", "demo")
    was_chosen = options.data is not None or options.train is not None
    usual = real if device == "cuda" else demo
    source = Source(
        options.data if was_chosen else usual,
        options.train,
        options.dev,
        options.vectors,
        options.limit,
        options.scoring,
    )
    logger.info(f"Data: {source.title}")
    if not was_chosen and source.is_demo:
        logger.info(f"With no GPU this runs a small model on generated data. For real SQuAD, add --data {real}")
    elif not was_chosen:
        logger.info(f"For a quick try with no download, add --data {demo}")
    return source


def _read_test(options: RunOptions, source: Source) -> Examples | None:
    if options.test is None:
        return None
    test = read_checked(options.test, "test").sample(options.limit)
    for name, split in zip(("train", "dev"), source.splits, strict=True):
        warn_of_overlap(split, name, test, "test")
    return test


def _input_shapes(models: Iterable[Settings], space: Space) -> Iterator[Settings]:
    """These models in every way that the space lets them read the data."""
    for model, corner in itertools.product(models, corners(space, SHAPING_THE_INPUT)):
        yield model.changed(corner)


def _with_room(
    name: str, model: Settings, space: Space, corpora: dict[InputKind, Corpus], chosen: Collection[str]
) -> Settings:
    shapes = [(shape, corpora[InputKind.of(shape)].train) for shape in _input_shapes([model], space)]
    return model.changed(raised_limits(name, shapes, chosen))


def _checked_objective(sweep: SweepDefinition, source: Source) -> Objective:
    objective = Objective.chosen_by(sweep.objective)
    references = source.splits[1].references
    names = list(metrics.score(references, [None] * len(references)))
    if any(split.label_counts["unanswerable"] for split in source.splits):
        names += ["untuned_exact", "untuned_f1"]
    objective.check(names)
    return objective


def _starts_trained(spec: SweepSpec, corpora: dict[InputKind, Corpus]) -> bool:
    baseline = spec.baseline
    corpus = corpora.get(InputKind.of(baseline))
    if corpus is None or spec.builder or (baseline.embedding, baseline.head) != ("finetuned", "linear"):
        return False
    return bool(corpus.lexicon.encoder and corpus.lexicon.encoder.span_head)


def _specify(
    sweep: SweepDefinition, options: RunOptions, source: Source, objective: Objective
) -> tuple[SweepSpec, dict[InputKind, Corpus]]:
    space = sweep.searched(options.set)
    chosen = {*options.set, *merged(space), *sweep.varied}
    models = sweep.models(options.set | source.dictated_settings(chosen), demo=source.is_demo)
    kinds = dict.fromkeys(map(InputKind.of, _input_shapes(models.values(), space)))
    corpora = {kind: prepare(source, kind) for kind in kinds}
    chosen |= sweep.settings.keys()
    models = {name: _with_room(name, model, space, corpora, chosen) for name, model in models.items()}
    shapes = list(_input_shapes(models.values(), space))
    rungs, longest_epochs = choose_rungs(sweep.scheduler if sweep.space else None, space, shapes, corpora)
    spec = SweepSpec(
        id=uuid.uuid4().hex,
        name=options.name or sweep.name + ("-demo" if source.is_demo else ""),
        created=time.time(),
        space=space,
        grid=bool(sweep.variants),
        models=models,
        builder=getattr(sweep.model, "__name__", "builder") if sweep.model else None,
        paper_gains={} if source.is_demo else dict(sweep.paper_gains),
        target_f1=sweep.target_f1,
        scheduler=sweep.scheduler,
        rungs=rungs,
        longest_epochs=longest_epochs,
        objective_name=objective.name,
        objective_code=code_fingerprint(objective.function) if objective.function else "",
        scoring=source.splits[1].rule,
        folds=choose_folds(options, source, is_search=bool(space)),
        paper_data=source.paper_data,
        demo=source.is_demo,
        data=source.title,
        data_fingerprint=source.fingerprint,
        vectors=source.vectors_title if any(kind.vector_size for kind in corpora) else "",
        input_fingerprints={
            f"{kind.vector_size} {kind.encoder}": corpus.lexicon.fingerprint for kind, corpus in corpora.items()
        },
        versions={package: version(package) for package in _RECORDED_VERSIONS},
    )
    return spec.model_copy(update={"starts_trained": _starts_trained(spec, corpora)}), corpora


def make_plan(sweep: SweepDefinition, options: RunOptions, executor: Executor) -> Plan:
    storage = Store.at(options.storage) if options.storage else None
    cluster = executor.cluster_size() if options.address else None
    device = _choose_device(options, cluster)
    first_model = next(iter(sweep.models(options.set).values()))
    source = choose_source(options, preset_named(first_model.preset).data, device)
    test = _read_test(options, source)
    objective = _checked_objective(sweep, source)
    spec, corpora = _specify(sweep, options, source, objective)

    design = design_of(spec)
    trials = design.trial_budget(options.trials, sweep.trials, sweep.seeds)
    confirm = design.confirm_count(options.confirm) or (USUALLY_CONFIRMED if options.folds else 0)
    runs = max(trials, confirming_runs(spec, confirm))
    folder = options.results / spec.name
    remote = storage.under(spec.name) if storage else None
    if remote and remote.label == Store.at(folder).label:  # The results folder is itself the shared one.
        remote = None
    resources = choose_resources(options, device, runs, cluster, small=spec.demo, useful=design.useful_workers(runs))
    return Plan(
        options=options,
        spec=spec,
        folder=folder,
        remote=remote,
        corpora=corpora,
        test=test,
        builder=sweep.model,
        code=code_fingerprint(sweep.model) if sweep.model else "",
        objective=objective,
        first=sweep.first_points(spec.preset, options.set),
        sampler=copy.deepcopy(sweep.sampler),  # Sampling changes it, and the Sweep may be run again.
        trials=trials,
        confirm=confirm,
        refit=options.refit,
        resources=resources,
    )
