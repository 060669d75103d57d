#!/usr/bin/env bash
# Installs Spillway into a scratch folder, one way or the other, and has it replicate there: deb FILE, or clone.
# shellcheck disable=SC2016
set -euo pipefail
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# In a mount namespace, where what is written to the system's folders lands in the scratch folder.
# shellcheck disable=SC2317
cover_system() {
    local folder
    for folder in etc usr var; do
        mkdir -p "$1/$folder/"{upper,work}
        mount -t overlay overlay -o "lowerdir=/$folder,upperdir=$1/$folder/upper,workdir=$1/$folder/work" "/$folder"
    done
}
export -f cover_system

as_user=()
if [[ $1 == deb ]] && ((EUID == 0)) && unshare --mount bash -ec 'cover_system "$0"' "$scratch/trial" 2>/dev/null; then
    unshare --mount bash -ec 'cover_system "$0"; "$@"' "$scratch/system" "$0" install "$2"
    exit
elif [[ $1 == install ]]; then
    dpkg --install "$2" >/dev/null
    prefix=/usr
    chown spillway "$scratch"
    as_user=(setpriv --reuid spillway --regid spillway --clear-groups)
elif [[ $1 == deb ]]; then
    echo "the package is only unpacked: to install it without changing this machine takes root, and overlayfs" >&2
    apt-get --simulate -qq install "$(realpath "$2")" >/dev/null
    dpkg-deb --extract "$2" "$scratch/root"
    prefix=$scratch/root/usr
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
service=$(sed -n 's/^ExecStart=\(.*\) .COMMAND$/\1/p' "$prefix/lib/systemd/system/spillway@.service")
[[ $prefix/bin/spillway == *"$service" && $service == */bin/spillway ]]
HOME=$scratch PATH=$prefix/bin:$PATH "${as_user[@]}" bash -e <<'JOB'
sqlite3 shop.db "PRAGMA journal_mode = wal; CREATE TABLE item(id integer PRIMARY KEY, name text);
    INSERT INTO item VALUES (1, 'spade')" >/dev/null
spillway sync shop.db copy.db --once
sqlite3 shop.db "INSERT INTO item VALUES (2, 'rake')"
spillway sync shop.db copy.db --once
[[ $(sqlite3 copy.db 'SELECT group_concat(name) FROM item') == spade,rake ]]
spillway --version
JOB
