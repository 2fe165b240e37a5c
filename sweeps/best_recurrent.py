"""The strongest recurrent model: characters and self-attention, with the conditioning and rates searched."""

from squadtune import Sweep, choice, loguniform, uniform

sweep = Sweep(
    "best_recurrent",
    preset="bidaf-conditioned",
    space={
        "conditioning": choice("probability", "cumulative", "summary"),
        "lr": loguniform(5e-4, 8e-3),
        "dropout": uniform(0.1, 0.4),
    },
    settings={"characters": True, "self_attention": True, "epochs": 12, "ema": 0.999},
    trials=32,
)

if __name__ == "__main__":
    sweep.main()
