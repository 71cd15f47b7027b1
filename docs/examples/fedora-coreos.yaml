# Fedora CoreOS. Log in as `core`.
#
# Take the `metal` variant, or `metal4k` for a disk with 4096-byte sectors. Its URL changes with every release.
# This prints the present URL and checksum:
#
#   curl https://builds.coreos.fedoraproject.org/streams/stable.json |
#     jq '.architectures.x86_64.artifacts.metal.formats["raw.xz"].disk | .location, .sha256'
apiVersion: muster.internal/v1
kind: InstallProfile
metadata:
  name: fedora-coreos
spec:
  image:
    url: https://builds.coreos.fedoraproject.org/prod/streams/stable/builds/VERSION/x86_64/fedora-coreos-VERSION-metal.x86_64.raw.xz
    checksum: sha256:HEX
  firstBoot: ignition
