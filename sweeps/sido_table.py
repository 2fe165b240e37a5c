"""Sido's table: recurrent models with and without frozen BERT features, and fine-tuned BERT, on SQuAD 2.0."""

from squadtune import Sweep

RECURRENT = ["bidaf", "dcn", "bert-bidaf", "bert-dcn", "bert-basic"]
FINE_TUNED = ["bert-cased", "bert-uncased", "bert-pointer", "bert-linear-pointer"]

sweep = Sweep(
    "sido_table", variants={preset: {"preset": preset} for preset in RECURRENT + FINE_TUNED}, seeds=3, target_f1=55
)

if __name__ == "__main__":
    sweep.main()
