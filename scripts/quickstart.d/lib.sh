# shellcheck shell=bash
# What the quickstarts share: showing commands, and ending all that they start.

say() { printf '\n# %s\n' "$*"; }
show() { printf '$ %s\n' "$1"; }
run() { show "$1" && eval "$1"; }

started=()
stop() {
    ((${#started[@]} == 0)) || kill "${started[@]}" 2>/dev/null || true
    wait
}
trap stop EXIT

# start COMMAND LOG
start() {
    show "$1 &"
    eval "exec $1" </dev/null >"$2" 2>&1 &
    started+=($!)
}

# await WHAT COMMAND...: repeats the command until it succeeds, for as long as all that was started still runs.
await() {
    local what=$1 deadline=$((SECONDS + 900)) process
    shift
    until "$@"; do
        for process in "${started[@]}"; do
            kill -0 "$process" 2>/dev/null || fail "a program ended before $what; see the logs in $PWD"
        done
        ((SECONDS < deadline)) || fail "gave up waiting for $what; see the logs in $PWD"
        sleep 1
    done
}

accelerator=tcg
# /dev/kvm can exist where a guest would hang.
if [[ -w /dev/kvm ]] && grep -qwE 'vmx|svm' /proc/cpuinfo; then accelerator=kvm; fi

# start_machine MEBIBYTES NIC-OPTIONS MORE-ARGUMENTS: one whose blank disk.raw falls through to discovery.iso.
start_machine() {
    start "qemu-system-x86_64 -machine q35 -accel $accelerator -m $1 -display none -serial file:console.log$3 \\
    -nic user,model=virtio-net-pci$2 -device virtio-rng-pci \\
    -drive if=none,id=cd,media=cdrom,file=discovery.iso -device ide-cd,drive=cd,bootindex=2 \\
    -drive if=none,id=disk,format=raw,discard=unmap,file=disk.raw \\
    -device virtio-scsi-pci -device scsi-hd,drive=disk,serial=QUICKSTART,bootindex=1" qemu.log
    await "the machine to report" has_agent
}

has_agent() { [[ $(kubectl get agents -o jsonpath='{.items[*].status.inventory.hostname}') ]]; }
