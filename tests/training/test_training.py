import copy
import itertools

import numpy as np
import pytest
import torch
from support import outcome, tiny, trained, trial_folder, worker_cache
from torch import nn

from squadtune.evaluation.objective import F1, Objective
from squadtune.models.build import build_model
from squadtune.models.layers import log_probabilities
from squadtune.training import precision
from squadtune.training import run as run_module
from squadtune.training import trainer as trainer_module
from squadtune.training.prediction import Predictions, best_spans, span_loss
from squadtune.training.run import TrainingRun
from squadtune.training.schedule import Schedule

RECIPES = [
    {"ema": 0.9, "l2": 1e-4, "warmup": 0.3, "decay": "cosine"},
    {"optimizer": "adadelta", "lr": 1.0, "weight_decay": 0.1, "final_phase": 0.4},
    {"preset": "bert-cased", "lr": 1e-3},
    {"preset": "bert-bidaf"},
]


def plain_steps(model, settings, batches, steps):
    """The same training, written as a textbook would."""
    weights, averaged = list(model.parameters()), copy.deepcopy(model)
    rule = (torch.optim.Adam if settings.optimizer == "adam" else torch.optim.Adadelta)(weights, settings.lr)
    for step, rows in enumerate(steps):
        batch, spans = batches.gather(rows)
        squares = sum(weight.square().sum() for weight in weights)
        penalty = settings.l2 * (squares if settings.l2_squared else squares.sqrt())
        rule.zero_grad()
        (span_loss(log_probabilities(model(batch), batch), spans).mean() + penalty).backward()
        nn.utils.clip_grad_norm_(weights, settings.clip)
        with torch.no_grad():
            for weight in weights:
                weight *= 1 - settings.lr * settings.weight_decay * (weight.ndim > 1)
            rule.step()
            decay = min(settings.ema, (1 + step) / (10 + step))
            for average, weight in zip(averaged.parameters(), weights, strict=True):
                average.copy_(decay * average + (1 - decay) * weight)
    return averaged


@pytest.mark.parametrize(
    "changes",
    [
        {"l2": 0.01, "clip": 0.1, "ema": 0.2},
        {"optimizer": "adadelta", "lr": 1.0, "l2": 0.5, "l2_squared": False, "weight_decay": 0.05},
        {"optimizer": "adadelta", "lr": 1.0, "batch_size": 5, "accumulation": 3},
    ],
)
def test_steps_equal_a_plain_loop(changes):
    settings, worker = tiny(dropout=0, **changes), worker_cache()
    batches, trainer = worker.batches(settings)[0], worker.trainer(settings, 3)
    steps = batches.windows.training_batches(settings.rows_per_step, 0, 0)
    expected = plain_steps(copy.deepcopy(trainer.model), settings, batches, steps)
    for step, rows in enumerate(steps):
        trainer.step(batches, rows, Schedule(settings, len(steps)).rates(step))
    torch.testing.assert_close(trainer.model_to_keep().state_dict(), expected.state_dict(), atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_resumed_trial_equals_an_uninterrupted_one(recipe, tmp_path, monkeypatch):
    settings = tiny(**recipe)
    whole = trained(worker_cache("demo2"), settings, tmp_path / "whole", rungs=[0.25])
    monkeypatch.setattr(run_module, "CHECKPOINT_SECONDS", 0)
    recorded, steps_begun = [], []
    for attempt in itertools.count():
        run = TrainingRun(worker_cache("demo2"), settings, trial_folder(tmp_path / "cut"), recorded, [0.25])
        if run.finished:
            break
        steps_begun.append(run.step)
        for point in run.work():
            if point and attempt % 2:  # Otherwise it dies before the evaluation is on record.
                recorded.append(point)
            if point or run.step > steps_begun[-1] + 1:
                break
    assert len(set(steps_begun)) > 3
    assert outcome(recorded) == outcome(whole.curve)


def test_a_torn_checkpoint_falls_back_to_the_one_before(tmp_path):
    settings = tiny(epochs=4, ema=0.9)
    whole = trained(worker_cache(), settings, tmp_path / "whole")
    run = TrainingRun(worker_cache(), settings, trial_folder(tmp_path / "cut"))
    list(itertools.islice(filter(None, run.work()), 3))
    assert len(list((tmp_path / "cut").rglob("checkpoint-*"))) == 2
    (latest,) = (tmp_path / "cut").rglob("checkpoint-9-*")
    latest.write_bytes(latest.read_bytes()[:-100] + bytes(100))
    resumed = TrainingRun(worker_cache(), settings, trial_folder(tmp_path / "cut"), run.curve)
    assert resumed.step == 6
    assert [point.step for point in resumed.work() if point] == [12]
    assert outcome(resumed.curve) == outcome(whole.curve)


@pytest.mark.parametrize("recipe", RECIPES)
def test_nothing_leaks_from_the_trial_before(recipe, tmp_path):
    settings, warm = tiny(**recipe), worker_cache()
    before = trained(warm, settings.changed({"lr": 0.05, "dropout": 0.5, "seed": 9}), tmp_path / "before")
    after = trained(warm, settings, tmp_path / "after")
    assert after._trainer is before._trainer
    assert outcome(after.curve) == outcome(trained(worker_cache(), settings, tmp_path / "cold").curve)


def test_nothing_leaks_from_a_trial_that_diverged(tmp_path):
    warm = worker_cache()
    with pytest.raises(FloatingPointError):
        trained(warm, tiny(lr=1e30, ema=0.9), tmp_path / "before")
    cold = trained(worker_cache(), tiny(ema=0.9), tmp_path / "cold")
    assert outcome(trained(warm, tiny(ema=0.9), tmp_path / "after").curve) == outcome(cold.curve)


def test_running_out_of_memory_gives_the_same_training_in_smaller_parts(tmp_path, caplog):
    def cramped(settings, lexicon):
        def refuse(module, inputs):
            if len(inputs[0].context.mask) > 5:
                raise torch.OutOfMemoryError

        model = build_model(settings, lexicon)
        model.register_forward_pre_hook(refuse)
        return model

    settings = tiny(dropout=0, optimizer="adadelta", lr=1.0)
    roomy, tight = (trained(worker_cache(builder=b), settings, tmp_path / str(b is None)) for b in (None, cramped))
    assert caplog.text.count("taken in parts") == 1
    assert [p.train_loss for p in tight.curve] == pytest.approx([p.train_loss for p in roomy.curve], rel=1e-5)
    assert tight.curve[-1].dev["loss"] == pytest.approx(roomy.curve[-1].dev["loss"], rel=1e-5)


def test_loss_scaling_for_float16_changes_nothing_and_survives_a_restart(tmp_path, monkeypatch):
    settings = tiny(preset="bert-cased", lr=1e-3)
    monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda: False)
    plain = trained(worker_cache(), settings, tmp_path / "plain")
    monkeypatch.setattr(trainer_module, "half_type", lambda settings, device: torch.float16)
    scaled = trained(worker_cache(), settings, tmp_path / "scaled")
    assert scaled.curve[-1].dev["loss"] == pytest.approx(plain.curve[-1].dev["loss"], rel=1e-4)
    state = scaled._trainer.state() | {"loss.scale": torch.tensor(128.0)}
    fresh = worker_cache().trainer(settings, 1)
    fresh.restore(state)
    assert fresh.optimiser.scaler.get_scale() == 128


def test_at_the_deadline_a_trial_evaluates_and_can_go_on_later(tmp_path):
    whole = trained(worker_cache(), tiny(), tmp_path / "whole")
    run = TrainingRun(worker_cache(), tiny(), trial_folder(tmp_path / "cut"))
    assert [point.step for point in run.work(deadline=lambda: 0) if point] == [1]
    assert outcome(trained(worker_cache(), tiny(), tmp_path / "cut", curve=run.curve).curve[1:]) == outcome(whole.curve)


def test_the_schedule():
    settings = tiny(epochs=2, eval_every=0.75, lr=1.0, warmup=0.2, decay="linear", final_phase=0.25, dropout=0.3)
    schedule = Schedule(settings, steps_an_epoch=10, rungs=[0.1, 0.5])
    assert (set(filter(schedule.evaluates_at, range(21))), schedule.rung_at) == ({2, 8, 10, 15, 20}, {2: 0, 10: 1})
    assert [schedule.rates(step)["lr"] for step in (0, 3, 4, 12, 16)] == pytest.approx([0.25, 1, 1, 0.5, 0.025])
    assert [schedule.rates(step)["dropout"] for step in (14, 15)] == [0.3, 0.2]


@pytest.mark.parametrize("seed", range(10))
def test_decoding_finds_the_best_span_within_the_limit(seed):
    torch.manual_seed(seed)
    log_p, limit = torch.randn(1, 2, 9).log_softmax(-1), 1 + seed
    spans = [(first, last) for first in range(1, 9) for last in range(first, min(first + limit, 9))]
    expected = max(spans, key=lambda span: log_p[0, 0, span[0]] + log_p[0, 1, span[1]])
    assert tuple(position.item() for position in best_spans(log_p, limit)[1:]) == expected


def test_a_model_that_always_abstains_does_not_win_a_rung():
    references = [["x"]] * 4 + [[]] * 6

    def model(right, odds):
        return Predictions(["x"] * right + ["y"] * (10 - right), *np.zeros((3, 10)), np.full(10, odds), 0.0)

    collapsed, learning = model(right=0, odds=5.0), model(right=2, odds=-1.0)
    assert collapsed.scores(references, 0.0)["f1"] > learning.scores(references, 0.0)["f1"]
    for objective in (F1, Objective.chosen_by(lambda scores: scores["untuned_f1"])):
        low, high = (objective.at_rung(m.scores(references, 0.0), references, m.texts) for m in (collapsed, learning))
        assert (low, high) == (0, 50)


def test_abstaining_is_switched_on_by_the_data(tmp_path):
    without, with_none = (trained(worker_cache(name), tiny(), tmp_path / name).curve[-1] for name in ("demo", "demo2"))
    assert without.threshold is None and without.dev["AvNA"] == 100
    assert with_none.dev["f1"] >= with_none.dev["untuned_f1"]
    assert {"HasAns_f1", "NoAns_f1", "AvNA", "NoAns_recall"} <= with_none.dev.keys()
