import os
import subprocess
import sys

import pytest
import torch
from models import lstm_reference
from models.lstm_reference import largest_error

from squadtune.models import recurrent
from squadtune.models.recurrent import BiRNN, kernel_suits


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_the_unpacked_path_equals_a_packed_layer(cell):
    assert largest_error(BiRNN.forward, cell, batch=7, steps=9, hidden=10) < 1e-5


@pytest.mark.parametrize(
    ("batch", "steps", "hidden", "multiprocessors"),
    [(19, 7, 20, 132), (5, 4, 40, 132), (35, 5, 8, 2)],
    ids=["one tile of units", "two tiles of units", "rows over several launches"],
)
def test_the_kernel_equals_nn_lstm_in_the_interpreter(batch, steps, hidden, multiprocessors):
    pytest.importorskip("triton")
    command = [sys.executable, lstm_reference.__file__, *map(str, (batch, steps, hidden, multiprocessors))]
    assert float(subprocess.check_output(command, env=os.environ | {"TRITON_INTERPRET": "1"})) < 1e-5


@pytest.mark.parametrize("hidden", [100, 200, 400])
@pytest.mark.parametrize(("capability", "shared_bytes"), [(80, 163 * 1024), (90, 227 * 1024)])
def test_the_kernels_compile_and_fit(capability, shared_bytes, hidden):
    triton = pytest.importorskip("triton")
    from triton.backends.compiler import GPUTarget

    from squadtune.models import lstm_kernel

    sizes = lstm_kernel.tile(hidden)
    types = {"cells": "*fp32", "lengths": "*i32", "counters": "*i32", "B": "i32", "T": "i32"}
    types |= dict.fromkeys(sizes, "constexpr")
    for kernel in (lstm_kernel.forward_kernel, lstm_kernel.backward_kernel):
        signature = {name: types.get(name, "*bf16") for name in kernel.arg_names}
        aligned = {(at,): [["tt.divisibility", 16]] for at, kind in enumerate(signature.values()) if "*" in kind}
        source = triton.compiler.ASTSource(kernel, signature, sizes, aligned)
        compiled = triton.compile(source, GPUTarget("cuda", capability, 32), lstm_kernel.OPTIONS)
        assert compiled.asm["cubin"] and compiled.metadata.shared <= shared_bytes


@pytest.mark.parametrize("fault", [ImportError("No module named 'triton'"), 0.5, float("nan")])
def test_a_kernel_that_fails_or_disagrees_is_not_used(monkeypatch, capsys, fault):
    pytest.importorskip("triton")

    def error(hidden, device):
        if isinstance(fault, Exception):
            raise fault
        return fault

    monkeypatch.setattr(recurrent, "has_bfloat16", lambda device: True)
    monkeypatch.setattr(recurrent, "_kernel_error", error)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: type("", (), {"multi_processor_count": 99}))
    assert not kernel_suits.__wrapped__(200, torch.device("cuda"))
    assert "cuDNN" in capsys.readouterr().err
    assert not kernel_suits.__wrapped__(1024, torch.device("cuda"))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("batch", "hidden"), [(100, 200), (64, 100), (64, 400), (300, 200), (3, 20), (8, 1024)])
def test_the_gpu_path_equals_nn_lstm(batch, hidden):
    device = torch.device("cuda", 0)
    assert kernel_suits(hidden, device) == (recurrent.has_bfloat16(device) and hidden <= 512)
    assert largest_error(BiRNN.forward, "lstm", batch, 150, hidden, device) < 0.02
