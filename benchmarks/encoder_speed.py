"""Fine-tuning and prediction speed of a transformer, beside transformers' own model at its best.

The rival has batches of similar length, dynamic padding, fused AdamW and bfloat16. The two take turns, and each
figure is the best of its rounds. With --accuracy, a model that already answers is also scored in both precisions.

Usage: python benchmarks/encoder_speed.py --train FILE --dev FILE [--limit 1200] [--set encoder=NAME] [--compile]
"""

import copy
import math
import random
import time
from functools import partial
from unittest.mock import patch

import torch
from bidaf_training import examples_per_second, our_steps
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

from squadtune.cli import flags
from squadtune.data.corpus import prepare
from squadtune.data.hub import fetch_model
from squadtune.devices.capabilities import cpu_has_bfloat16
from squadtune.devices.process import dedicate_process
from squadtune.devices.selection import open_device
from squadtune.inference.answering import Model, load
from squadtune.presets import resolve
from squadtune.sweep.plan import choose_source
from squadtune.training import precision
from squadtune.training.worker_cache import WorkerCache

SMALL = "google/bert_uncased_L-2_H-128_A-2"


class Rival:
    """Its prediction stops at the logits, so it is spared the decoding that ours does."""

    def __init__(self, source, settings, device, compiled):
        folder = fetch_model(settings.encoder)
        # Otherwise transformers would fetch kernels from the hub, which an offline machine cannot.
        model = AutoModelForQuestionAnswering.from_pretrained(folder, use_kernels=False).to(device)
        self.half = device.type == "cuda" or cpu_has_bfloat16()
        answerer = copy.deepcopy(model).to(torch.bfloat16 if self.half else torch.float32).eval()
        self.model, self.answerer = (
            torch.compile(each, dynamic=True) if compiled else each for each in (model, answerer)
        )
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.source = source
        self.settings = settings
        self.device = device

    def batches(self, examples):
        texts = [question.strip() for question in examples.column("question")], examples.column("context")
        encoded = self.tokenizer(*texts, truncation="only_second", max_length=384)
        order = sorted(range(len(examples)), key=lambda row: len(encoded["input_ids"][row]))
        size = self.settings.batch_size
        for first in range(0, len(order), size):
            rows = {name: [column[row] for row in order[first : first + size]] for name, column in encoded.items()}
            yield self.tokenizer.pad(rows, return_tensors="pt").to(self.device)

    def steps(self):
        prepared = list(self.batches(self.source.splits[0]))
        optimizer = torch.optim.AdamW(self.model.train().parameters(), self.settings.lr, fused=True)
        while True:
            random.Random(0).shuffle(prepared)
            for batch in prepared:
                span = torch.ones(len(batch["input_ids"]), dtype=torch.long, device=self.device)
                with torch.autocast(self.device.type, torch.bfloat16, enabled=self.half):
                    loss = self.model(**batch, start_positions=span, end_positions=span).loss
                optimizer.zero_grad()
                loss.backward()
                torch.nn.utils.clip_grad_norm_(self.model.parameters(), 1.0)
                optimizer.step()
                yield len(span)

    @torch.inference_mode()
    def predict(self):
        for batch in self.batches(self.source.splits[1]):
            self.answerer(**batch).start_logits.cpu()


def questions_per_second(predict, count):
    began = time.perf_counter()
    predict()
    return count / (time.perf_counter() - began)


def compare(source, settings, device, compiled, rounds):
    dev = source.splits[1]
    epoch = math.ceil(len(source.splits[0]) / settings.batch_size)
    rival = Rival(source, settings, device, compiled)
    worker = WorkerCache(partial(prepare, source), device, None)
    steps = our_steps(worker, settings), rival.steps()
    # On a GPU, ours takes two epochs to capture its graphs. Whole epochs are timed, so both meet the same lengths.
    warm_up = 2 * epoch if device.type == "cuda" else 1
    for side in steps:
        examples_per_second(side, device, warm_up, 1)
    training = [[examples_per_second(side, device, 0, epoch) for side in steps] for _ in range(rounds)]
    model = Model(worker.trainer(settings, 1).model, settings, worker.corpus(settings).lexicon, None, device)
    sides = partial(model.answers, dev), rival.predict
    prediction = [[questions_per_second(side, len(dev)) for side in sides] for _ in range(rounds)]
    for task, found in (("fine-tuning", training), ("prediction", prediction)):
        our, their = map(max, zip(*found, strict=True))
        print(
            f"{task}: squadtune {our:,.1f} examples/s, transformers {their:,.1f}: {our / their:.2f} times", flush=True
        )


def compare_precisions(name, dev):
    model = load(name, device="cpu")
    fast = model.evaluate(dev)["f1"]
    with patch.object(precision, "cpu_has_bfloat16", lambda: False):
        print(f"F1 on {len(dev):,} questions: {fast:.2f}, and in float32 {model.evaluate(dev)['f1']:.2f}")


if __name__ == "__main__":
    parser = flags.Parser(description=__doc__)
    parser.add_argument("--compile", action="store_true", help="torch.compile the rival")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--accuracy", metavar="MODEL")
    flags.add_training(parser)
    arguments = parser.parse_args()
    source = choose_source(flags.as_local_options(arguments), "squad", "cuda")
    dedicate_process()  # The rival gains by it too.
    if arguments.accuracy:
        compare_precisions(arguments.accuracy, source.splits[1])
    else:
        settings = resolve({"preset": "bert-uncased", "encoder": SMALL} | dict(arguments.set))
        compare(source, settings, open_device(arguments.device), arguments.compile, arguments.rounds)
