#!/usr/bin/env bash
#SBATCH --job-name=streamcov --cpus-per-task=1 --time=12:00:00 --output=streamcov-%j.log
# Runs streamcov on workers that are Slurm jobs too, and goes on after the wall-time limit.
# Submit it from this folder:  sbatch run.sbatch --jobs 8 --cores 8 --memory 32GB -- run INPUT -o OUT
set -uo pipefail

# The successor is queued first, since nothing runs here after the limit. It starts only if this job fails.
successor=
if (( ${ATTEMPTS:=20} > 1 )); then
  limit=$(squeue --noheader --job "$SLURM_JOB_ID" --format %l)
  successor=$(ATTEMPTS=$((ATTEMPTS - 1)) sbatch --parsable --time "$limit" --kill-on-invalid-dep=yes \
    --dependency "afternotok:$SLURM_JOB_ID" run.sbatch "$@")
fi

python driver.py "$@"
status=$?
# A wrong call or bad input would only fail again.
if (( status == 2 )) && [[ -n $successor ]]; then scancel "$successor"; fi
exit $status
