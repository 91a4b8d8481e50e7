#!/bin/bash
# One shard for each task, and then a merge. Submit it from a folder that all nodes share:
#   sbatch --nodes 3 loadtest.sbatch --url http://gpu01:8000 --rate 30/s -d 1m --slo "ttft<500ms@p95"
#SBATCH --job-name=loadtest
#SBATCH --ntasks=3
#SBATCH --time=1:00:00
#SBATCH --no-requeue
set -eu

label=slurm-$SLURM_JOB_ID
# LEAD seconds are for the tasks to launch and warm up.
start=$(date --utc --date "+${LEAD:-60} seconds" +%FT%TZ)
srun loadtest "$@" --shard auto --start-at "$start" --label "$label" --no-fail --quiet >/dev/null ||
	echo "a shard failed; merging what was saved" >&2
loadtest merge "results/$label"-*-shard* --out "results/$label"
