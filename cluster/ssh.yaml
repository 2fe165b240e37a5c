# Your own machines, over SSH. Edit the lines marked EDIT, then run `ray up cluster/ssh.yaml` from the checkout.
# Each machine needs rsync, curl and a C compiler, and the head needs tmux. docs/cluster.md has the rest.

cluster_name: squadtune-ssh

provider:
  type: local
  head_ip: 192.0.2.10  # EDIT
  worker_ips: [192.0.2.11, 192.0.2.12]  # EDIT

auth:
  ssh_user: ubuntu  # EDIT
  ssh_private_key: ~/.ssh/squadtune  # EDIT. Ray copies this key to the head, so make one for the purpose.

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
  # EDIT: cuda or cpu, and a folder that every machine mounts or an S3 URI. A worker's price an hour may follow.
  - bash ~/squadtune/cluster/environment.sh cuda /mnt/shared/squadtune
head_setup_commands:
  - bash ~/squadtune/cluster/install.sh head
worker_setup_commands:
  - bash ~/squadtune/cluster/install.sh worker

head_start_ray_commands:
  - ray stop
  # Ray's newer autoscaler counts this provider's head as a worker, and so leaves one machine out.
  - ulimit -n hard; RAY_enable_autoscaler_v2=0 ray start --head --disable-usage-stats --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
  - bash ~/squadtune/cluster/restart-ui.sh
worker_start_ray_commands:
  - ray stop
  - ulimit -n hard; ray start --address=$RAY_HEAD_IP:6379
