# A small CPU head on AWS, with spot GPU workers that scale from zero to `max_workers` and back.
# docs/cluster.md has the one set-up command to run first. Run `ray up cluster.yaml` from this folder.
#
# Cost: at most about $4.30 an hour, which is the head ($0.19) and four workers ($1.01 each) at on-demand list
# prices in us-west-2, with their disks. Spot workers cost less. The head bills about $155 a month until
# `ray down cluster.yaml`; cluster/overnight.sh runs a sweep and then ends the cluster.

cluster_name: squadtune
max_workers: 4
idle_timeout_minutes: 3
upscaling_speed: 4

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false  # Stopped nodes would go on billing for their disks.

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # No trial runs here.
    node_config:
      InstanceType: m6i.xlarge
      IamInstanceProfile: {Name: squadtune-head}
      # The current Deep Learning base image of any region, for its NVIDIA driver and C compiler.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-22.04/latest/ami-id
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true}
  # Ray goes on asking for a type that AWS has run out of, so each type may be only half of the workers.
  a10g:
    min_workers: 0
    max_workers: 2
    resources: {CPU: 4, GPU: 1}
    node_config:
      InstanceType: g5.xlarge  # One A10G with 24 GB.
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: squadtune-worker}
      ImageId: *image
      BlockDeviceMappings: *disk
  l4:
    min_workers: 0
    max_workers: 2
    resources: {CPU: 4, GPU: 1}
    node_config:
      InstanceType: g6.xlarge  # One L4 with 24 GB, which costs a little less.
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: squadtune-worker}
      ImageId: *image
      BlockDeviceMappings: *disk

# Only the code. sweeps/.gitignore keeps out results, which `rsync_exclude` would also hide from `ray rsync-down`.
file_mounts:
  ~/squadtune/pyproject.toml: pyproject.toml
  ~/squadtune/README.md: README.md
  ~/squadtune/squadtune: squadtune
  ~/squadtune/sweeps: sweeps
  ~/squadtune/cluster: cluster
rsync_exclude: ["__pycache__", ".venv", "venv"]
rsync_filter: [".gitignore"]
cluster_synced_files: [~/.squadtune-versions]

setup_commands:
  # What a worker costs an hour, for --plan and --cost. This on-demand price is the most that a spot worker can cost.
  - bash ~/squadtune/cluster/aws-environment.sh 1.01
head_setup_commands:
  - bash ~/squadtune/cluster/install.sh head
worker_setup_commands:
  - bash ~/squadtune/cluster/install.sh worker

head_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --head --disable-usage-stats --port=6379 --num-cpus=0 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
  - bash ~/squadtune/cluster/restart-ui.sh
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
