#!/usr/bin/env bash
# Gives the current mount namespace an empty /tmp. Those of the named folders that lie there stay.
set -euo pipefail

# The working folder goes on being the old /tmp.
cd /tmp
mount -t tmpfs tmpfs /tmp
for folder in "$@"; do
    if [[ $folder == /tmp/* ]]; then
        mkdir -p "$folder"
        mount --no-canonicalize --rbind "./${folder#/tmp/}" "$folder"
    fi
done
