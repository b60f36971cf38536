#!/usr/bin/env bash
# Ends the processes that carry TAG, once its input ends and whenever SECONDS pass. See reaper.rs.
# Usage: reaper.sh TAG SECONDS
tag=$1
seconds=$2

# A process may fork while the list is read, so the list is read until it stays the same.
end_all() {
    local found ended=
    while found=$(grep -ls "^Max file locks  *$tag " /proc/[0-9]*/limits | cut -d/ -f3) && [[ $found != "$ended" ]]; do
        for pid in $found; do
            kill -KILL "$pid" 2>/dev/null
        done
        ended=$found
    done
}

# `read` gives a status above 128 when its time is up.
while read -r -t "$seconds" || (($? > 128)); do
    echo "a test still runs after $seconds s, so its processes are ended" >&2
    end_all
done
end_all
