#!/usr/bin/env bash
# Installs Spillway into a scratch folder, one way or the other, and has it replicate there: deb FILE, or clone.
set -euo pipefail
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if [[ $1 == deb ]]; then
    # The package is unpacked and not installed, so that a check changes nothing on this machine.
    apt-get --simulate -qq install "$(realpath "$2")" >/dev/null
    dpkg-deb --extract "$2" "$scratch/root"
    prefix=$scratch/root/usr
    grep -q '^ExecStart=/usr/bin/spillway ' "$prefix/lib/systemd/system/spillway@.service"
else
    prefix=$scratch/root
    git clone --quiet "file://$checkout" "$scratch/clone"
    # Without optimisation it builds in half the time.
    cmake -S "$scratch/clone" -B "$scratch/clone/build" -G Ninja -DCMAKE_BUILD_TYPE=None \
        -DCMAKE_INSTALL_PREFIX="$prefix" >/dev/null
    cmake --build "$scratch/clone/build" -- --quiet
    cmake --install "$scratch/clone/build" >/dev/null
    rm -rf "$scratch/clone"
fi

cd "$scratch"
ls "$prefix"/{share/man/man1/spillway.1,share/bash-completion/completions/spillway,share/zsh/*/_spillway} >/dev/null
export HOME=$scratch PATH=$prefix/bin:$PATH
sqlite3 shop.db "PRAGMA journal_mode = wal; CREATE TABLE item(id integer PRIMARY KEY, name text);
    INSERT INTO item VALUES (1, 'spade')" >/dev/null
spillway sync shop.db copy.db --once
sqlite3 shop.db "INSERT INTO item VALUES (2, 'rake')"
spillway sync shop.db copy.db --once
[[ $(sqlite3 copy.db 'SELECT group_concat(name) FROM item') == spade,rake ]]
spillway --version
