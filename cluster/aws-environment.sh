#!/usr/bin/env bash
# environment.sh for a node on AWS. Usage: aws-environment.sh PRICE
set -euo pipefail

account=$(aws sts get-caller-identity --query Account --output text)
if [[ ! $account =~ ^[0-9]{12}$ ]]; then
  echo "Cannot learn the AWS account, which names the bucket: 'aws sts get-caller-identity' gave '$account'." >&2
  exit 1
fi
bash "$(dirname "$0")/environment.sh" cuda "s3://squadtune-$account" "$1"

# The image's login shell puts its own cuDNN there, which would displace the one that PyTorch was built with.
echo 'unset LD_LIBRARY_PATH' >> ~/.squadtune-environment
