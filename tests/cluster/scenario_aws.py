"""cluster.yaml, the set-up stack and S3 storage, against moto on loopback."""

import logging
import os
import shutil
import subprocess
from pathlib import Path

import boto3
import yaml
from moto.server import ThreadedMotoServer
from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
from ray.autoscaler._private.util import prepare_config, validate_config
from support import ROOT
from sweep.launching import NAME, TINY, Launch, check_mirror, essence, trials_of, wait_for

HERE = Path.cwd()
logging.getLogger("werkzeug").setLevel(logging.ERROR)
ThreadedMotoServer("127.0.0.1", 5555, verbose=False).start()
os.environ.update(AWS_ENDPOINT_URL="http://127.0.0.1:5555", AWS_DEFAULT_REGION="us-west-2", SQUADTUNE_DEVICE="cpu")
os.environ.update(AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY="test")


def check_the_cluster_file():
    template = (ROOT / "cluster" / "aws-setup.yaml").read_text()
    boto3.client("cloudformation").create_stack(
        StackName="squadtune", TemplateBody=template, Capabilities=["CAPABILITY_NAMED_IAM"]
    )
    config = prepare_config(yaml.safe_load((ROOT / "cluster.yaml").read_text()))
    validate_config(config)
    assert all((ROOT / path).exists() for path in config["file_mounts"].values())
    assert "ray-wheels" not in str(config) and "0.0.0.0" not in str(config)
    config = AWSNodeProvider.bootstrap_config(config)
    provider, ec2 = AWSNodeProvider(config["provider"], config["cluster_name"]), boto3.client("ec2")
    for node_type in config["available_node_types"].values():
        provider.create_node(node_type["node_config"], {}, 1)
    instances = [each for group in ec2.describe_instances()["Reservations"] for each in group["Instances"]]
    assert {(i["IamInstanceProfile"]["Arn"].rpartition("/")[2], i.get("InstanceLifecycle")) for i in instances} == {
        ("squadtune-head", None),
        ("squadtune-worker", "spot"),
    }
    (group,) = ec2.describe_security_groups(GroupIds=[instances[0]["SecurityGroups"][0]["GroupId"]])["SecurityGroups"]
    assert [(rule["FromPort"], rule["ToPort"]) for rule in group["IpPermissions"] if rule["IpRanges"]] == [(22, 22)]


def check_a_sweep_outlives_its_head():
    bucket = f"squadtune-{boto3.client('sts').get_caller_identity()['Account']}"
    storage = f"s3://test:s3cr3t@{bucket}?endpoint_override=127.0.0.1:5555&scheme=http&region=us-west-2"
    # Trial 1 reports many times before its only rung, so it is still running when the head is killed.
    sweep = *TINY, "--set", "epochs=64", "--set", "eval_every=2", "--trials", "2", "--parallel", "1"
    head, other, laptop = (HERE / name for name in ("head", "other", "laptop"))
    for folder in (head, other, laptop):
        folder.mkdir()
    with Launch(head, *sweep, "--storage", storage) as launch:
        wait_for(lambda: len(trials := trials_of(head)) == 2 and trials[1].curve)
        launch.process.kill()
        assert "is running the sweep" in Launch(other, *sweep, "--storage", storage).finish(2)[1]
        launch.finish(-9)
    before = trials_of(head)
    assert f"are in s3://{bucket}/{NAME}." in Launch(head, *sweep).finish(2)[1]
    stored = [item["Key"] for item in boto3.client("s3").list_objects(Bucket=bucket)["Contents"]]
    assert any(key.startswith(f"{NAME}/trials/1/checkpoint-") for key in stored)

    shutil.rmtree(head / "results")
    Launch(head, *sweep, "--storage", storage).finish()
    after = trials_of(head)
    assert after[0] == before[0] and after[1].curve[0] == before[1].curve[0]
    assert len(after) == 2 and not any(trial.unfinished for trial in after)
    check_mirror(head)
    assert not [path for path in head.rglob("*") if path.is_file() and b"s3cr3t" in path.read_bytes()]

    for command in (["fetch", storage], ["report", NAME], ["export", NAME, "kept"]):
        subprocess.run(["squadtune", *command], cwd=laptop, check=True)
    assert essence(trials_of(laptop)) == essence(after)


check_the_cluster_file()
check_a_sweep_outlives_its_head()
