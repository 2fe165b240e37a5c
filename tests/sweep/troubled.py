"""A sweep whose trials misbehave on request: FAULTS maps a trial's `slot` to its fault."""

import json
import os
import time

import torch

from squadtune import Sweep, build_model

FAULTS = json.loads(os.environ["FAULTS"])


def build(settings, lexicon):
    fault, calls = FAULTS[settings.own["slot"]], []

    def misbehave(module, inputs, logits):
        calls.append(module.training)
        if fault == "raises at once" or (fault == "raises" and calls.count(True) > 7):
            raise ValueError("a bug in <b>my</b> [red]model")
        if fault == "nan" and calls.count(True) > 7:
            return logits[0] * torch.nan, logits[1]
        if fault == "hangs":
            time.sleep(600)
        if fault == "out of memory" and len(logits[0]) > 4:
            raise torch.OutOfMemoryError
        return logits

    model = build_model(settings, lexicon)
    model.register_forward_hook(misbehave)
    return model


variants = {f"slot {slot}": {"slot": slot} for slot in range(len(FAULTS))}

if __name__ == "__main__":
    Sweep("troubled", model=build, own={"slot": 0}, variants=variants).main()
