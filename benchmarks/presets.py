"""Each preset's training speed at its own size, and how much of the device's matrix arithmetic that uses.

Usage: python benchmarks/presets.py --train FILE --dev FILE --vectors FILE [--limit N] [PRESET ...]
"""

from functools import partial
from unittest.mock import patch

import torch
from bidaf_training import examples_per_second, our_steps
from torch.utils.flop_counter import FlopCounterMode

from squadtune.cli import flags
from squadtune.data.corpus import prepare
from squadtune.devices.process import dedicate_process
from squadtune.devices.selection import open_device
from squadtune.models import recurrent
from squadtune.presets import PRESETS, resolve
from squadtune.sweep.plan import choose_source
from squadtune.training.worker_cache import WorkerCache


def flops_an_example(worker, settings):
    """Of matrix products, forward and twice that backward, on single windows, which have no padding."""
    batches = worker.batches(settings)[0]
    model = worker.trainer(settings, 1).model.eval()
    rows = torch.linspace(0, len(batches.windows) - 1, 16).long().numpy()
    singles = [batches.gather(row[None])[0] for row in rows]
    # The counter cannot see inside fused recurrent layers.
    with (
        torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
        torch.backends.cudnn.flags(enabled=False),
        patch.object(recurrent, "kernel_suits", lambda *arguments: False),
        patch.object(recurrent, "STEPS", {}),
        FlopCounterMode(display=False) as counter,
        torch.no_grad(),
    ):
        for batch in singles:
            model(batch)
    return 3 * counter.get_total_flops() / len(singles)


def measure(source, settings, device):
    worker = WorkerCache(partial(prepare, source), device, None)
    batches = worker.batches(settings)[0]
    list(batches.warm_up())
    epoch = batches.windows.steps_an_epoch(settings.batch_size)
    counts = (2 * epoch, epoch) if device.type == "cuda" else (1, 4 if settings.embedding == "finetuned" else 12)
    speed = examples_per_second(our_steps(worker, settings), device, *counts)
    flops = flops_an_example(worker, settings)
    return f"{speed:,.1f} examples/s of {flops / 1e9:.2f} GFLOP: {speed * flops / 1e9:,.0f} GFLOP/s"


if __name__ == "__main__":
    parser = flags.Parser(description=__doc__)
    parser.add_argument("presets", nargs="*", default=list(PRESETS))
    flags.add_training(parser)
    arguments = parser.parse_args()
    dedicate_process()
    source = choose_source(flags.as_local_options(arguments), "squad", "cuda")
    for name in arguments.presets:
        settings = resolve(dict(arguments.set) | {"preset": name} | source.dictated_settings(()))
        print(f"{name}: {measure(source, settings, open_device(arguments.device))}", flush=True)
