"""Adam against Adadelta, each over its own range of learning rates."""

from squadtune import Sweep

RATES = {"adam": [3e-4, 1e-3, 3e-3, 1e-2], "adadelta": [0.3, 1.0, 3.0, 10.0]}

sweep = Sweep(
    "optimizers",
    preset="bidaf-conditioned",
    variants={f"{name} {lr:g}": {"optimizer": name, "lr": lr} for name, rates in RATES.items() for lr in rates},
    settings={"ema": 0.999},
    seeds=3,
)

if __name__ == "__main__":
    sweep.main()
