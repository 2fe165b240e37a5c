"""Training speed of the start-conditioned BiDAF at the paper's size, beside a plain PyTorch one at its best.

That has batches of similar length, bfloat16 and no packing, so unlike ours it lets padding into its states.

Usage: python benchmarks/bidaf_training.py --train FILE --dev FILE --vectors FILE [--limit 2000] [--set hidden=100]
"""

import itertools
import math
import time

import stock_bidaf
import torch

from squadtune.cli import flags
from squadtune.data.corpus import prepare
from squadtune.devices.capabilities import cpu_has_bfloat16
from squadtune.devices.process import dedicate_process
from squadtune.devices.selection import device_type, open_device
from squadtune.presets import resolve
from squadtune.settings import InputKind
from squadtune.sweep.plan import choose_source
from squadtune.training.schedule import Schedule
from squadtune.training.worker_cache import WorkerCache


def our_steps(worker, settings):
    batches = worker.batches(settings)[0]
    schedule = Schedule(settings, batches.windows.steps_an_epoch(settings.batch_size))
    trainer = worker.trainer(settings, schedule.steps)
    for epoch in itertools.count():
        for rows in batches.windows.training_batches(settings.batch_size, settings.seed, epoch):
            trainer.step(batches, rows, schedule.rates(0))
            yield len(rows)


def examples_per_second(steps, device, warm_up, timed):
    def run(count):
        done = sum(itertools.islice(steps, count))
        if device.type == "cuda":
            torch.cuda.synchronize()
        return done, time.perf_counter()

    _, began = run(warm_up)
    done, ended = run(timed)
    return done / (ended - began)


def compare(source, settings, wanted):
    """Ours and the stock one's examples a second. On a GPU, ours first takes two epochs to capture its graphs."""
    corpus = prepare(source, InputKind.of(settings))
    bare = torch.device(device_type(wanted))
    examples = stock_bidaf.training_examples(corpus, settings)
    epoch = math.ceil(len(examples) / settings.batch_size)
    our_counts, stock_counts = ((2 * epoch, epoch), (5, epoch)) if bare.type == "cuda" else ((2, epoch), (2, epoch))
    dedicate_process()  # The rival gains by it too.
    model = stock_bidaf.StockBidaf(torch.tensor(corpus.train.words.vectors), settings.hidden, settings.dropout)
    best = {"similar_lengths": True, "packs": False, "half": bare.type == "cuda" or cpu_has_bfloat16()}
    stock = examples_per_second(
        stock_bidaf.training_steps(model.to(bare), examples, settings, bare, **best), bare, *stock_counts
    )
    device = open_device(wanted)
    ours = examples_per_second(our_steps(WorkerCache(lambda kind: corpus, device, None), settings), device, *our_counts)
    name = torch.cuda.get_device_name() if device.type == "cuda" else f"{torch.get_num_threads()} CPU threads"
    print(f"{name}: squadtune {ours:,.1f} examples/s, stock {stock:,.1f}: {ours / stock:.2f} times", flush=True)


if __name__ == "__main__":
    parser = flags.Parser(description=__doc__)
    flags.add_training(parser)
    arguments = parser.parse_args()
    source = choose_source(flags.as_local_options(arguments), "squad", "cuda")
    compare(source, resolve(dict(arguments.set)), arguments.device)
