"""Phillips's ablation: from the baseline to the start-conditioned BiDAF, one change at a time."""

from itertools import accumulate
from operator import or_

from squadtune import Sweep

STEPS = {
    "baseline": {},
    "+ LSTM": {"cell": "lstm"},
    "+ BiDAF attention": {"attention": "bidaf", "mask_question": False, "mask_context": False},
    "+ question mask": {"mask_question": True},
    "+ context mask": {"mask_context": True},
    "+ modelling layer": {"modelling_layers": 1},
    "+ second modelling layer": {"modelling_layers": 2},
    "+ conditioning": {"conditioning": "probability"},
}

sweep = Sweep(
    "ablation",
    preset="baseline",
    variants=dict(zip(STEPS, accumulate(STEPS.values(), or_), strict=True)),
    seeds=3,
    paper_gains=dict(zip(list(STEPS)[1:], [1.76, 3.65, 4.63, 3.16, 12.69, 2.27, 1.69], strict=True)),
)

if __name__ == "__main__":
    sweep.main()
