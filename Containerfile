# The image that `muster manifest` runs. It packs what scripts/build left:
#
#   scripts/build && buildah bud --tag localhost/muster .
#
# BASE is a Debian or Ubuntu whose C library is at least as new as that of the machine that ran scripts/build.
ARG BASE=debian:stable-slim
FROM ${BASE}

# OS images are fetched over HTTPS, and IPMI is spoken by ipmitool.
RUN test -e /etc/ssl/certs/ca-certificates.crt && command -v ipmitool || { \
        apt-get update && apt-get install -y --no-install-recommends ca-certificates ipmitool && rm -rf /var/lib/apt/lists/*; }

COPY target/release/muster /usr/lib/muster/muster
COPY target/release/muster-resident target/release/muster-resident-aarch6[4] /usr/lib/muster/
COPY target/release/muster-base-image /usr/lib/muster/muster-base-image
COPY LICENSE /usr/share/doc/muster/LICENSE
RUN chmod -R a+rX /usr/lib/muster && ln -s ../lib/muster/muster /usr/bin/muster && muster --version \
    && install -d -o 65532 -g 0 -m 770 /var/lib/muster

USER 65532:0
EXPOSE 8443
ENTRYPOINT ["muster"]
CMD ["serve", "--data-dir=/var/lib/muster"]
