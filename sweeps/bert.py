"""Learning rate, dropout and weight decay for fine-tuning BERT on SQuAD 2.0."""

from squadtune import Sweep, loguniform, uniform

sweep = Sweep(
    "bert",
    preset="bert-cased",
    space={"lr": loguniform(1e-5, 2e-4), "dropout": uniform(0.0, 0.3), "weight_decay": loguniform(1e-3, 0.3)},
    trials=24,
)

if __name__ == "__main__":
    sweep.main()
