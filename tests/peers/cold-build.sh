#!/usr/bin/env bash
# Times cold builds of an empty crate that depends on rocm-safe, and of one that depends on rocmrc.
# Arguments go to `cargo build`.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/../..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

create() {
    mkdir -p "$scratch/$1/src"
    touch "$scratch/$1/src/lib.rs"
    printf '[package]\nname = "empty"\nedition = "2024"\n[dependencies]\n%s\n' "$2" \
        >"$scratch/$1/Cargo.toml"
    (cd "$scratch/$1" && cargo fetch --quiet)
}

milliseconds() {
    local start
    cd "$scratch/$1"
    rm -rf target
    start=$(date +%s%N)
    CARGO_TARGET_DIR=target cargo build --quiet "${@:2}"
    echo $((($(date +%s%N) - start) / 1000000))
}

# By git URL, so that cargo treats both as dependencies: it builds a path incrementally.
create ours "rocm-safe = { git = \"file://$checkout\" }"
create theirs 'rocmrc = "=0.5.1"'
for _ in 1 2 3; do
    echo "$(milliseconds ours "$@") $(milliseconds theirs "$@")"
done | awk '{ printf "cold_build\t%.2f\n", $1 / $2 }' | sort | sed -n 2p
