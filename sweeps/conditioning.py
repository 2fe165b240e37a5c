"""Ways of telling the end of the answer about its start: the comparison that Phillips leaves open."""

from squadtune import Sweep

sweep = Sweep(
    "conditioning",
    preset="bidaf-conditioned",
    variants={way: {"conditioning": way} for way in ("none", "probability", "cumulative", "summary", "pointer")},
    settings={"ema": 0.999},
    seeds=3,
)

if __name__ == "__main__":
    sweep.main()
