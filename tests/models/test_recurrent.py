import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from models import lstm_reference
from models.lstm_reference import largest_error
from simulated_gpu import CARDS

from squadtune.devices.capabilities import Card
from squadtune.models import recurrent
from squadtune.models.lstm_tiles import choose_tile
from squadtune.models.recurrent import CELLS, BiRNN, kernel_suits, reader_of


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_the_unpacked_path_equals_a_packed_layer(cell):
    assert largest_error(BiRNN.forward, cell, batch=7, steps=9, hidden=10) < 1e-5


INTERPRETED = {  # Batch, steps, hidden, and the card's multiprocessors and shared memory.
    "one tile of units": (19, 7, 20, 132, 100_000),
    "two tiles of units": (5, 4, 40, 132, 100_000),
    "tall tiles over several launches": (35, 5, 8, 2, 100_000),
    "one gate at a time": (35, 4, 40, 8, 21_000),
}


@pytest.mark.parametrize("sizes", INTERPRETED.values(), ids=INTERPRETED)
def test_the_kernel_equals_nn_lstm_in_the_interpreter(sizes):
    triton = pytest.importorskip("triton")
    if triton.__version__.startswith("3.6") and np.lib.NumpyVersion(np.__version__) >= "2.3.0":
        pytest.skip("Triton 3.6's interpreter needs numpy below 2.3")
    command = [sys.executable, lstm_reference.__file__, *map(str, sizes)]
    assert float(subprocess.check_output(command, env=os.environ | {"TRITON_INTERPRET": "1"})) < 1e-5


@pytest.mark.parametrize("hidden", [100, 200, 400])
@pytest.mark.parametrize("card_name", ["a100", "a10g", "l4", "h100"])
def test_the_kernels_compile_and_fit(card_name, hidden):
    triton = pytest.importorskip("triton")
    from triton.backends.compiler import GPUTarget

    from squadtune.models import lstm_kernel

    card = Card(*CARDS[card_name])
    target = GPUTarget("cuda", 10 * card.capability[0] + card.capability[1], 32)
    tiles = {choose_tile(hidden, batch, card) for batch in (1, 1000)}
    for tile, kernel in itertools.product(tiles, (lstm_kernel.forward_kernel, lstm_kernel.backward_kernel)):
        assert tile.fits
        sizes = {name: value for name, value in tile.constants().items() if name in kernel.arg_names}
        types = {"cells": "*fp32", "lengths": "*i32", "counters": "*i32", "B": "i32", "T": "i32"}
        types |= dict.fromkeys(sizes, "constexpr")
        signature = {name: types.get(name, "*bf16") for name in kernel.arg_names}
        aligned = {(at,): [["tt.divisibility", 16]] for at, kind in enumerate(signature.values()) if "*" in kind}
        source = triton.compiler.ASTSource(kernel, signature, sizes, aligned)
        compiled = triton.compile(source, target, lstm_kernel.OPTIONS)
        assert compiled.asm["cubin"] and compiled.metadata.shared <= card.shared_bytes


@pytest.mark.parametrize(("hidden", "units"), [(100, 32), (200, 32), (400, 16)])
def test_an_h100_keeps_the_tile_that_was_measured_on_it(hidden, units):
    constants = choose_tile(hidden, 1000, Card(*CARDS["h100"])).constants()
    assert constants.items() >= {"R": 16, "U": units, "GATE_BY_GATE": False}.items()


@pytest.mark.parametrize("fault", [ImportError("No module named 'triton'"), 0.5, float("nan")])
def test_a_kernel_that_fails_or_disagrees_is_not_used(monkeypatch, caplog, fault):
    pytest.importorskip("triton")

    def error(hidden, batch, device):
        if isinstance(fault, Exception):
            raise fault
        return fault

    monkeypatch.setattr(recurrent, "has_bfloat16", lambda device: True)
    monkeypatch.setattr(recurrent, "_kernel_error", error)
    monkeypatch.setattr(recurrent, "card_of", lambda device: Card(*CARDS["a100"]))
    assert not kernel_suits.__wrapped__(200, torch.device("cuda"))
    assert "cuDNN" in caplog.text
    assert not kernel_suits.__wrapped__(1024, torch.device("cuda"))


@pytest.mark.gpu
@pytest.mark.parametrize(("batch", "hidden"), [(100, 200), (64, 100), (64, 400), (300, 200), (3, 20), (8, 1024)])
def test_the_gpu_path_equals_nn_lstm(batch, hidden):
    device = torch.device("cuda", 0)
    assert kernel_suits(hidden, device) == (recurrent.has_bfloat16(device) and hidden <= 512)
    assert largest_error(BiRNN.forward, "lstm", batch, 150, hidden, device) < 0.02


@pytest.mark.parametrize("kind", ["rnn", "gru"])
def test_written_out_steps_agree_with_pytorchs_cell_in_states_and_gradients(kind):
    torch.manual_seed(0)
    cell = CELLS[kind](5, 7, batch_first=True)
    x = torch.randn(3, 9, 5, requires_grad=True)
    initial = torch.randn(1, 3, 7, requires_grad=True)
    weights = torch.randn(3, 9, 7)
    found = [
        [states, *torch.autograd.grad((states * weights).sum(), [x, initial, *cell.parameters()])]
        for states in (reader_of(cell, x)(initial), cell(x, initial)[0])
    ]
    torch.testing.assert_close(*found)
