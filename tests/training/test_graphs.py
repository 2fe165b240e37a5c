import weakref
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from support import outcome, tiny, trained, workbench

from squadtune.models.build import build_model
from squadtune.training import devices, trainer
from squadtune.training.graphs import fuse

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
RECIPES = [{"ema": 0.9, "l2": 1e-4}, {"preset": "dcn", "weight_decay": 0.1, "characters": True, "self_attention": True}]


def losses(run):
    return [loss for point in outcome(run.curve) for loss in (point["train_loss"], point["dev"]["loss"])]


def on_gpu():
    return workbench(limit=200, device=torch.device("cuda", 0))


@needs_gpu
@pytest.mark.parametrize("recipe", RECIPES)
def test_gpu_graphs_train_as_the_cpu_does(recipe, tmp_path):
    settings = tiny(dropout=0, hidden=40, **recipe)
    plain = trained(workbench(limit=200), settings, tmp_path / "cpu")
    assert losses(trained(on_gpu(), settings, tmp_path / "gpu")) == pytest.approx(losses(plain), rel=0.02)


@needs_gpu
@pytest.mark.parametrize("compiled", [False, True])
def test_a_warm_gpu_worker_takes_the_next_trials_rates(compiled, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "_STEPS_THAT_REPAY_COMPILING", 0 if compiled else 10**9)
    warm, settings = on_gpu(), tiny(dropout=0, lr=0.01, l2=1e-6, ema=0.5)
    before = trained(warm, tiny(dropout=0.9, lr=1e-5, l2=0.1, ema=0.99), tmp_path / "before")
    after = trained(warm, settings, tmp_path / "after")
    assert after._trainer is before._trainer
    assert losses(after) == pytest.approx(losses(trained(workbench(limit=200), settings, tmp_path / "cpu")), rel=0.03)


def test_every_step_goes_through_the_same_two_graphs(tmp_path, monkeypatch):
    """With a stand-in for the graphs, which need a GPU."""
    plain, graphs = trained(workbench(), tiny(), tmp_path / "plain"), []
    monkeypatch.setattr(trainer, "has_bfloat16", lambda device: True)
    monkeypatch.setattr(trainer, "Graphed", lambda function: graphs.append(Mock(wraps=function)) or graphs[-1])
    run = trained(workbench(), tiny(), tmp_path / "graphed")
    assert [graph.call_count for graph in graphs] == [run.step] * 2 and losses(run) == losses(plain)


def test_a_cpu_trainer_is_freed_without_the_garbage_collector():
    bench = workbench()
    dropped = weakref.ref(bench.trainer(tiny(), 1))
    bench.drop_trainer()
    assert dropped() is None


@pytest.mark.parametrize("changes", [{}, {"preset": "dcn", "characters": True, "self_attention": True}])
def test_fused_parts_trace_whole_and_compute_the_same(changes, monkeypatch):
    """With the tracing back end, which needs no compiler."""
    real_compile, settings, bench = torch.compile, tiny(**changes), workbench()
    monkeypatch.setattr(torch, "compile", lambda f, **how: real_compile(f, backend="eager", fullgraph=True, **how))
    model, (batch, _) = (
        build_model(settings, bench.corpus(settings).lexicon),
        bench.batches(settings)[0].gather(np.arange(4)),
    )
    plain = model(batch)
    fuse(model)
    monkeypatch.setattr(torch._dynamo.config, "suppress_errors", False)
    torch.testing.assert_close(model(batch), plain)


@pytest.mark.parametrize("preset", ["bidaf-conditioned", "baseline", "dcn", "bert-bidaf", "bert-linear-pointer"])
def test_models_train_in_bfloat16(preset, tmp_path, monkeypatch):
    """The CPU's autocast stands in for the GPU's, and finds any part that mixes types."""
    settings = tiny(preset=preset, dropout=0, characters=True, self_attention=True)
    plain = trained(workbench(), settings, tmp_path / "plain")
    monkeypatch.setattr(devices, "has_bfloat16", lambda device: True)
    assert losses(trained(workbench(), settings, tmp_path / "half")) == pytest.approx(losses(plain), rel=0.02)


@pytest.mark.skipif(not devices.cpu_has_bfloat16(), reason="needs a CPU with bfloat16")
@pytest.mark.parametrize("changes", [{}, {"cell": "gru"}, {"conditioning": "pointer", "pointer_cell": "rnn"}])
def test_a_cpu_with_bfloat16_trains_large_models_as_any_other_does(changes, tmp_path, monkeypatch):
    settings = tiny(hidden=64, dropout=0, **changes)
    half = trained(workbench(), settings, tmp_path / "half")
    monkeypatch.setattr(devices, "cpu_has_bfloat16", lambda: False)
    plain = trained(workbench(), settings, tmp_path / "plain")
    assert losses(half) == pytest.approx(losses(plain), rel=0.01) and losses(half) != losses(plain)
