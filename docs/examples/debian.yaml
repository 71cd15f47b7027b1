# Debian 13. Log in as `debian`.
#
# Take the `generic` variant: `genericcloud` lacks the drivers that hardware needs, and `nocloud` lacks cloud-init.
# It has no non-free firmware, which some NICs need.
apiVersion: muster.internal/v1
kind: InstallProfile
metadata:
  name: debian
spec:
  image:
    url: https://cloud.debian.org/images/cloud/trixie/latest/debian-13-generic-amd64.qcow2
    checksum: https://cloud.debian.org/images/cloud/trixie/latest/SHA512SUMS
  firstBoot: cloud-init
