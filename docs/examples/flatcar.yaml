# Flatcar Container Linux. Log in as `core`.
#
# Take the generic `production_image`, not one named for a cloud or a hypervisor.
apiVersion: muster.internal/v1
kind: InstallProfile
metadata:
  name: flatcar
spec:
  image:
    url: https://stable.release.flatcar-linux.net/amd64-usr/current/flatcar_production_image.bin.bz2
    checksum: https://stable.release.flatcar-linux.net/amd64-usr/current/flatcar_production_image.bin.bz2.DIGESTS
  firstBoot: ignition
