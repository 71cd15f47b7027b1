# Ubuntu 24.04. Log in as `ubuntu`.
#
# Take the `server-cloudimg` variant, not `minimal`. Its kernel package leaves out firmware and the less common
# drivers, so the user data adds them; the disk and one NIC must work without.
apiVersion: muster.internal/v1
kind: InstallProfile
metadata:
  name: ubuntu
spec:
  image:
    url: https://cloud-images.ubuntu.com/noble/current/noble-server-cloudimg-amd64.img
    checksum: https://cloud-images.ubuntu.com/noble/current/SHA256SUMS
  firstBoot: cloud-init
  userDataRef: {name: ubuntu-user-data}
---
apiVersion: v1
kind: Secret
metadata:
  name: ubuntu-user-data
stringData:
  userData: |
    #cloud-config
    packages: [linux-generic]
