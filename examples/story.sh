#!/usr/bin/env bash
# Indexes a table of generated flights, appends to it, and refreshes only what is new.
# It works in a temporary folder, which it removes.
set -euo pipefail
manifest="$(cd "$(dirname "$0")/.." && pwd)/Cargo.toml"
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

fragmenta() {
  printf '\n$ fragmenta'
  for word; do [[ $word == *' '* ]] && printf ' "%s"' "$word" || printf ' %s' "$word"; done
  echo
  (cd "$folder" && "$binary" "$@")
}

flights() {
  awk -v month="$1" -v rows="$2" 'BEGIN {
    srand(month); split("EWR JFK LGA", origins)
    print "month,day,flight,tailnum,origin,dep_delay"
    for (row = 0; row < rows; row++)
      printf "%d,%d,%d,N%d,%s,%s\n", month, 1 + row * 28 / rows, 1 + rand() * 5000, 12000 + rand() * 4000,
        origins[1 + int(rand() * 3)], rand() < 0.02 ? "NA" : int(rand() * 60) - 10
  }'
}

binary=$(cargo build --manifest-path "$manifest" --bin fragmenta --message-format json-render-diagnostics |
  sed -n 's/.*"executable":"\([^"]*\)".*/\1/p')
flights 1 120000 | gzip >"$folder/flights.csv.gz"
flights 2 3000 >"$folder/more.csv"

fragmenta import db flights flights.csv.gz --rows-per-fragment 30000
fragmenta sql db -c "ALTER TABLE flights CREATE INDEX by_tail USING btree (tailnum)"
fragmenta import db flights more.csv
fragmenta sql db -c "SHOW INDEXES FROM flights; ALTER TABLE flights REFRESH INDEX by_tail"
fragmenta sql db -c "EXPLAIN ANALYZE SELECT * FROM flights WHERE tailnum = 'N14228'"
