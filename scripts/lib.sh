# shellcheck shell=bash
# What the scripts share: where things are, and how a fresh machine gets what they need.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${MUSTER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/muster}
export PATH=$root/target/tools/bin:$PATH:$HOME/.cargo/bin:/usr/sbin:/sbin
# The fixed surface puts the programs in target/release.
export CARGO_TARGET_DIR=$root/target

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# need_packages TOPIC...: installs what scripts/packages/TOPIC.txt lists, on Debian and Ubuntu.
need_packages() {
    local topic package wanted=() missing=()
    for topic; do
        mapfile -t -O "${#wanted[@]}" wanted < <(grep -Ev '^[[:space:]]*(#|$)' "$root/scripts/packages/$topic.txt")
    done
    if ! command -v apt-get >/dev/null; then
        echo "This is not Debian or Ubuntu, so nothing is installed. What these packages hold is needed:" >&2
        printf '%s\n' "${wanted[@]}" | sort -u | paste -sd' ' | fold -s >&2
        return
    fi
    for package in "${wanted[@]}"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "Installing ${missing[*]}" >&2
    ((EUID == 0)) || command -v sudo >/dev/null || fail "install those packages as root, and run this again"
    # A source that has nothing to do with us may be unreachable.
    as_root apt-get update -qq >&2 || true
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends --no-upgrade \
        "${missing[@]}" >&2
    # apt may have removed one that was installed, to make way for another.
    for package in "${wanted[@]}"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "$package" >&2
    done
}

# Prints nothing where apt knows no Debian mirror, as on Ubuntu.
host_mirror() {
    # shellcheck disable=SC2016 # apt expands the field.
    apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' 'Identifier: Packages' |
        # Debian's cloud images keep their mirrors in a list.
        while read -r source; do
            if [[ $source == mirror+file:* ]]; then source=${source#mirror+file:} && cat "${source%/}"; else echo "$source"; fi
        done | sed -nE 's#^(https?://[^[:space:]]+).*#\1#p' | sed -n 1p
}

# from_conda_forge NAME PACKAGE...: installs the packages in a cached folder of their own, and prints its path.
from_conda_forge() {
    local folder=$cache/tools/$1
    shift
    if [[ $(cat "$folder/.packages" 2>/dev/null) != "$*" ]]; then
        echo "Installing $* from conda-forge" >&2
        rm -rf "$folder"
        mkdir -p "$cache/tools"
        if command -v micromamba >/dev/null; then
            micromamba create --quiet --yes --prefix "$folder" --override-channels -c conda-forge "$@" >&2 || return
        else
            python3 -m venv "$cache/tools/rattler" >&2 || return
            "$cache/tools/rattler/bin/pip" install --quiet py-rattler >&2 || return
            "$cache/tools/rattler/bin/python" "$root/scripts/conda_install.py" "$folder" "$@" >&2 || return
        fi
        echo "$*" >"$folder/.packages"
    fi
    echo "$folder"
}

# link_tools FOLDER PROGRAM...: puts those programs of FOLDER/bin on the scripts' PATH.
link_tools() {
    local folder=$1 program
    shift
    mkdir -p "$root/target/tools/bin"
    for program; do
        ln -sf "$folder/bin/$program" "$root/target/tools/bin/$program"
    done
}

# from_pypi NAME PACKAGE...: installs the packages in the virtual environment target/tools/NAME.
from_pypi() {
    local venv=$root/target/tools/$1
    shift
    # A venv holds its own absolute path, so a moved one is made again.
    if [[ $(cat "$venv/stamp" 2>/dev/null) != "$* $venv" || ! -x $venv/bin/python ]]; then
        python3 -m venv --clear "$venv"
        "$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile "$@"
        echo "$* $venv" >"$venv/stamp"
    fi
}

least_rust() { sed -n 's/^rust-version = "\(.*\)"/\1/p' "$root/Cargo.toml"; }

need_rust() {
    local least found folder
    least=$(least_rust)
    found=$(cargo --version 2>/dev/null | cut -d' ' -f2) || true
    [[ -z $found ]] || ! printf '%s\n' "$least" "$found" | sort -CV || return 0
    folder=$(from_conda_forge rust "rust>=$least") || fail "install Rust $least or newer, for instance with rustup"
    link_tools "$folder" cargo cargo-clippy cargo-fmt clippy-driver rustc rustdoc rustfmt
    # That build's own linker has an older C library than the one that libudev was built for.
    mkdir -p "$root/target/tools/bin"
    ln -sf "$(command -v cc)" "$root/target/tools/bin/x86_64-conda-linux-gnu-cc"
    hash -r
}

# from_debian PACKAGE PROGRAM: links a program of a package that is only unpacked, as installing it would start a server.
from_debian() (
    folder=$cache/tools/$1
    if [[ ! -x $folder/usr/bin/$2 ]]; then
        if ! command -v apt-get >/dev/null; then
            command -v "$2" >/dev/null || fail "put $2 on the PATH"
            exit
        fi
        rm -rf "$folder"
        mkdir -p "$folder"
        cd "$folder" || exit
        apt-get download -qq "$1" >&2 || { as_root apt-get update -qq && apt-get download -qq "$1"; } >&2
        dpkg-deb --extract "$1"_*.deb .
        mkdir -p usr/bin
        find "$folder" -path "*/sbin/$2" -exec ln -s {} usr/bin/ \;
    fi
    link_tools "$folder/usr" "$2"
)

# run_benchmark NAME ARGUMENT...: becomes scripts/bench_NAME.py, in a network of its own and with Muster on the PATH.
run_benchmark() {
    [[ -n ${MUSTER_PROGRAMS-} ]] || "$root/scripts/build" >&2
    "$root/scripts/tools/kubernetes-clients"
    PATH=$(realpath "${MUSTER_PROGRAMS:-$root/target/release}"):$PATH
    # shellcheck disable=SC2016 # The inner shell expands them.
    exec unshare --map-root-user --net sh -c 'ip link set lo up && exec python3 -B "$@"' - "$root/scripts/bench_$1.py" "${@:2}"
}
