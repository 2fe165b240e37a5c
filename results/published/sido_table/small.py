"""Sido's table at a size for two CPU cores: hidden 32, Adam, and a two-layer encoder in place of BERT-base."""

from squadtune import Sweep

RECURRENT = {"hidden": 32, "optimizer": "adam", "lr": 4e-3, "dropout": 0.05, "epochs": 5, "eval_every": 0.5}
FINE_TUNED = {"hidden": 64, "lr": 5e-4, "epochs": 1, "eval_every": 0.5}

sweep = Sweep(
    "sido_table",
    variants={
        "bert-bidaf": {"preset": "bert-bidaf", **RECURRENT},
        "bidaf": {"preset": "bidaf", **RECURRENT},
        "dcn": {"preset": "dcn", **RECURRENT},
        "bert-dcn": {"preset": "bert-dcn", **RECURRENT},
        "dcn with fuse_context": {"preset": "dcn", "fuse_context": True, **RECURRENT},
        "bert-basic": {"preset": "bert-basic", **RECURRENT},
        "bert-uncased": {"preset": "bert-uncased", **FINE_TUNED},
        "bert-linear-pointer": {"preset": "bert-linear-pointer", **FINE_TUNED},
        "bert-pointer": {"preset": "bert-pointer", **FINE_TUNED},
    },
    settings={"encoder": "google/bert_uncased_L-2_H-128_A-2", "batch_size": 20},
    # Each over the row above. The paper's pointers are on the cased encoder, and are set against that.
    paper_gains={"bidaf": -1.4, "dcn": -1.2, "bert-dcn": -0.66, "bert-linear-pointer": -4.2, "bert-pointer": -21.4},
    target_f1=50,
    seeds=3,
)

if __name__ == "__main__":
    sweep.main()
