#!/usr/bin/env bash
# Times cold builds of an empty crate that depends on rocm-safe, divided by those of one that depends
# on rocmrc. Arguments go to `cargo build`.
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

hip='default-features = false, features = ["hip"]'
create rocmrc 'rocmrc = "=0.5.1"'
create cold_build "rocm-safe = { git = \"file://$checkout\" }"
create cold_build_hip "rocm-safe = { git = \"file://$checkout\", $hip }"
ours=(cold_build cold_build_hip)
# Cargo builds a path incrementally, but only in debug.
if [[ " $* " != *" --release "* ]]; then
    create cold_build_path "rocm-safe = { path = \"$checkout/rocm-safe\" }"
    create cold_build_path_hip "rocm-safe = { path = \"$checkout/rocm-safe\", $hip }"
    ours+=(cold_build_path cold_build_path_hip)
fi

for _ in 1 2 3; do
    theirs=$(milliseconds rocmrc "$@")
    for name in "${ours[@]}"; do
        echo "$name $(milliseconds "$name" "$@") $theirs"
    done
done | awk '{ printf "%s\t%.2f\n", $1, $2 / $3 }' | LC_ALL=C sort -k1,1 -k2,2n | awk 'NR % 3 == 2'
