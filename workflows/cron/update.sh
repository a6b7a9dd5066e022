#!/usr/bin/env bash
# Takes new rows into a result, and prints one line if its graph changed. cron mails whatever is printed:
#   15 * * * * PATH=VENV/bin:/usr/bin:/bin update.sh OUT LOG
set -uo pipefail
out=$1 log=$2

before=$(streamcov show "$out" --json 2>> "$log")
after=$(streamcov update "$out" --json 2>> "$log")
status=$?
if (( status )); then
  echo "streamcov update exited $status: $(tail -n 1 "$log")"
  exit $status
fi
# With no new rows the summary is the same, and changes.parquet still describes the update before.
if [[ $after != "$before" ]]; then
  python -c '
import json, sys
update = json.load(sys.stdin).get("update", {})
if update.get("gained") or update.get("lost"):
    print("{gained} edges gained and {lost} lost: see changes.parquet".format(**update))
' <<< "$after"
fi
