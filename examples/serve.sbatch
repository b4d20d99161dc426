#!/bin/bash
#SBATCH --job-name=baton --nodes=2 --exclusive --mem=0 --time=4:00:00 --no-kill
# Serves a model on the nodes of a Slurm job: sbatch --nodes=4 serve.sbatch
# cluster.toml names the model and no node. Clients send the key that is in the file api-key.
set -eu
[ -f api-key ] || (umask 077 && head -c 24 /dev/urandom | base64 >api-key)
exec baton serve cluster.toml --listen 0.0.0.0:8080 --api-key-file api-key
