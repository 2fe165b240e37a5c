"""Learning rate, dropout and l2 for the start-conditioned BiDAF."""

from squadtune import Sweep, loguniform, uniform

sweep = Sweep(
    "dropout_lr",
    preset="bidaf-conditioned",
    space={"lr": loguniform(1e-4, 1e-2), "dropout": uniform(0.05, 0.5), "l2": loguniform(1e-8, 1e-3)},
    settings={"epochs": 8, "ema": 0.999},
    trials=48,
)

if __name__ == "__main__":
    sweep.main()
