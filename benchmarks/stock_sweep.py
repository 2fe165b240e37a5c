"""The rival: Tuner, OptunaSearch, ASHAScheduler and MLflowLoggerCallback, glued together as their docs show.

Usage: python benchmarks/stock_sweep.py trivial|demo TRIALS, in a scratch folder.
Ray is started as squadtune starts it, so that neither calls out and both pay the same for it.
"""

import os
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from squadtune.sweep.executors import ray_startup

sys.path.insert(0, str(Path(__file__).parent))
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


@contextmanager
def local_ray(cpus, gpus=0):
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        ray_startup.configure(Path(scratch), local=True)
        import ray

        ray_startup.start_locally(Path(scratch), cpus, gpus)
        try:
            yield
        finally:
            ray.shutdown()


def trivial(config):
    from ray import tune

    for step in range(10):
        tune.report({"f1": step + config["dropout"]} | {f"metric_{number}": step for number in range(9)})


def demo(config, examples, vectors):
    """One epoch of the demo's size. It reports without evaluating, which spares it some of what ours does."""
    import stock_bidaf
    import torch
    from ray import tune

    from squadtune.presets import resolve

    examples = [tuple(map(torch.tensor, example)) for example in examples]
    settings = resolve(config, demo=True)
    model = stock_bidaf.StockBidaf(vectors, settings.hidden, settings.dropout)
    steps = stock_bidaf.training_steps(model, examples, settings, "cpu")
    done = 0
    while done < len(examples):
        done += next(steps)
    tune.report({"f1": 0.0})


def demo_data():
    import torch
    from stock_bidaf import training_examples

    from squadtune.data.corpus import prepare
    from squadtune.data.sources import Source
    from squadtune.presets import resolve
    from squadtune.settings import InputKind

    corpus = prepare(Source("demo"), InputKind.of(settings := resolve({}, demo=True)))
    examples = [[part.tolist() for part in example] for example in training_examples(corpus, settings)]
    return {"examples": examples, "vectors": torch.tensor(corpus.train.words.vectors)}


def fit(trainable, trials, scheduler, at_once):
    from ray import tune
    from ray.air.integrations.mlflow import MLflowLoggerCallback
    from ray.tune.search.optuna import OptunaSearch

    class FirstResult(tune.Callback):
        def on_trial_result(self, iteration, trials, trial, result, **info):
            if not Path("first-result").exists():
                Path("first-result").write_text(str(time.time()))

    space = {"lr": tune.loguniform(1e-4, 1e-2), "dropout": tune.uniform(0.05, 0.5), "l2": tune.loguniform(1e-8, 1e-3)}
    mlflow = MLflowLoggerCallback(f"sqlite:///{Path.cwd()}/mlflow.db", experiment_name="stock")
    return tune.Tuner(
        trainable,
        param_space=space,
        tune_config=tune.TuneConfig(
            metric="f1", mode="max", num_samples=trials, search_alg=OptunaSearch(), reuse_actors=True,
            scheduler=scheduler, max_concurrent_trials=at_once,
        ),
        run_config=tune.RunConfig(
            storage_path=str(Path("tune").resolve()), verbose=0,
            callbacks=[FirstResult(), mlflow],
        ),
    ).fit()  # fmt: skip


def main(kind, trials):
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler

    trainable = trivial if kind == "trivial" else tune.with_parameters(demo, **demo_data())
    results = fit(trainable, trials, ASHAScheduler(max_t=10, grace_period=10), at_once=2)
    if results.errors:  # Tune goes on past them, and failed trials would make this side look fast.
        raise results.errors[0]


if __name__ == "__main__":
    os.environ["PYTHONPATH"] = str(Path(__file__).parent)
    with local_ray(cpus=2):
        main(sys.argv[1], int(sys.argv[2]))
