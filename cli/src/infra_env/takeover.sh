#!/bin/sh
# Takes the machine that runs this into Muster's discovery image, by kexec. It writes no disk, and a reset brings the
# present system back. Whoever has this file can enrol hosts.
#
#   --yes          do not ask
#   --own-network  do not carry the present address over; the InfraEnv's NMStateConfigs or DHCP then decide
set -eu

url='@URL@'
architecture='@ARCHITECTURE@'
ca='@CA@'

refuse() {
    echo "Nothing was changed: $*" >&2
    exit 1
}

# after WORD: the word that follows it in the first line of the input.
after() { awk -v word="$1" 'NR == 1 { for (i = 1; i < NF; i++) if ($i == word) print $(i + 1) }'; }

check_machine() {
    [ "$(id -u)" = 0 ] || refuse "this needs root; run it with sudo"
    [ "$(uname -m)" = "$architecture" ] ||
        refuse "this machine is $(uname -m), and the InfraEnv is for $architecture; make the script from another"
    [ -d /run/systemd/system ] || refuse "systemd does not run here, so nothing could shut this system down in good order"
    ! systemd-detect-virt --quiet --container || refuse "this is a container, which has no kernel of its own"
    if [ ! -e /sys/kernel/kexec_loaded ] || [ "$(cat /proc/sys/kernel/kexec_load_disabled)" != 0 ]; then
        refuse "this kernel allows no kexec; boot the ISO, or by the network"
    fi
    [ "$(awk '$1 == "MemAvailable:" { print $2 }' /proc/meminfo)" -ge 262144 ] ||
        refuse "less than 256 MiB of memory are free; stop some programs"
    command -v curl >/dev/null || command -v wget >/dev/null || refuse "neither curl nor wget is installed; install one"
}

# family 4|6: nmstate's settings for that family on $port. A leased address is left to be leased again.
family() {
    ip -o "-$1" address show dev "$port" scope global | awk -v family="$1" '
        / dynamic / { leased = 1; next }
        {
            if (split($4, part, "/") == 1) part[2] = family == 4 ? 32 : 128
            list = list (list ? ", " : "") "{\"ip\": \"" part[1] "\", \"prefix-length\": " part[2] "}"
        }
        END {
            automatic = leased ? "true" : "false"
            printf "{\"enabled\": %s, \"dhcp\": %s, ", leased || list ? "true" : "false", automatic
            if (family == 6) printf "\"autoconf\": %s, ", automatic
            printf "\"address\": [%s]}", list
        }'
}

describe_network() {
    port=$({ ip -4 route show default && ip -6 route show default; } | after dev)
    [ -n "$port" ] || refuse "this machine has no default route to carry over; give it an NMStateConfig, and add --own-network"
    [ -e "/sys/class/net/$port/device" ] ||
        refuse "the default route leaves by $port, which is a bond, a bridge or a VLAN; describe that in an NMStateConfig, make this script again, and add --own-network"
    service=$(echo "$url" | sed -E 's,^https?://(\[([^]]*)\]|([^:/]*)).*,\2\3,')
    way=$(ip route get "$(getent ahosts "$service" | awk 'NR == 1 { print $1 }')" 2>/dev/null | after dev)
    [ "${way:-$port}" = "$port" ] ||
        refuse "the service is reached by $way, and only $port would be carried over; describe both in an NMStateConfig, make this script again, and add --own-network"
    routes='' servers=''
    for version in 4:0.0.0.0/0 6:::/0; do
        gateway=$(ip "-${version%%:*}" route show default dev "$port" | grep -Ev 'proto (dhcp|ra)' | after via)
        [ -z "$gateway" ] ||
            routes="$routes${routes:+, }{\"destination\": \"${version#*:}\", \"next-hop-address\": \"$gateway\", \"next-hop-interface\": \"port0\"}"
    done
    # A resolver on this machine will be gone.
    # shellcheck disable=SC2013 # Each is one word.
    for server in $(cat /etc/resolv.conf /run/systemd/resolve/resolv.conf 2>/dev/null |
        awk '$1 == "nameserver" && $2 ~ /^[0-9a-fA-F.:]+$/ && $2 !~ /^(127\.|::1$)/ && !seen[$2]++ { print $2 }'); do
        servers="$servers${servers:+, }\"$server\""
    done
    network="{\"name\": \"\", \"interfaces\": [{\"name\": \"port0\", \"macAddress\": \"$(cat "/sys/class/net/$port/address")\"}],
        \"config\": {\"interfaces\": [{\"name\": \"port0\", \"type\": \"ethernet\", \"state\": \"up\",
        \"mtu\": $(cat "/sys/class/net/$port/mtu"), \"ipv4\": $(family 4), \"ipv6\": $(family 6)}],
        \"routes\": {\"config\": [$routes]}, \"dns-resolver\": {\"config\": {\"server\": [$servers]}}}}"
    echo "Its port $port keeps: $(ip -o address show dev "$port" scope global | awk '{ printf "%s ", $4 }')"
}

fetch() {
    if command -v curl >/dev/null; then
        # The URL is a credential, so it is not an argument.
        echo "url = $url/$1" | curl --config - --fail --silent --show-error --cacert ca.crt --connect-timeout 30 --speed-time 60 --output "$2"
    else
        echo "$url/$1" | wget --quiet --input-file - --no-hsts --ca-certificate ca.crt --timeout 60 --tries 2 --output-document "$2"
    fi || refuse "cannot fetch $1 from ${url%/images/*}; check that this machine reaches that, and that the InfraEnv's token is still good"
}

main() {
    asks=true carries=true network=''
    for flag; do
        case $flag in
        --yes) asks=false ;;
        --own-network) carries=false ;;
        *) refuse "the flags are --yes and --own-network" ;;
        esac
    done
    check_machine
    echo "This is $(uname -n), with the serial number $(cat /sys/class/dmi/id/product_serial 2>/dev/null || echo unknown)."
    ! $carries || describe_network
    if $asks; then
        (: </dev/tty) 2>/dev/null || refuse "there is no terminal to ask at; use ssh -t, or add --yes"
        printf "All that runs on it will stop. To go on, type its name: "
        read -r answer </dev/tty
        [ "$answer" = "$(uname -n)" ] || refuse "that is not its name"
    fi

    # In memory, and with programs allowed.
    work=$(mktemp -d /run/muster-takeover.XXXXXX)
    trap 'cd /; umount "$work"; rmdir "$work"' EXIT
    mount -t tmpfs -o mode=700 tmpfs "$work"
    cd "$work"
    echo "$ca" >ca.crt
    [ -z "$network" ] || echo "$network" >network.json
    for name in muster-resident arguments vmlinuz; do fetch $name $name; done
    fetch initrd.img initrd
    chmod +x muster-resident
    why=$(./muster-resident --load-for-takeover 2>&1) ||
        refuse "kexec cannot load the image: $why. Under Secure Boot, only Debian trusts its kernel; boot the ISO, or by the network"
    echo "It now restarts into the discovery image, and will appear in \`muster host list\`."
    systemctl kexec --no-block || {
        # The system's own next reboot might start a kernel that stays loaded.
        ./muster-resident --unload
        refuse "systemd does not restart the machine; see what it has said above"
    }
}

# Last, so that a copy that was cut short does nothing.
main "$@"
