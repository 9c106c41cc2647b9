# Wraps the binary that `make dist` has built. docs/install.md shows how to run it.
#   podman build -t localhost/master .
FROM scratch
ARG ARCH=amd64
# The archive has the data directory, /tmp and the CA roots. See tools/imageroot.
ADD dist/image-root.tar /
COPY dist/linux-${ARCH}/master /usr/bin/master
USER 65532:65532
ENV PATH=/usr/bin HOME=/tmp MASTER_DATA_DIR=/var/lib/master
VOLUME /var/lib/master
EXPOSE 6443 8444
ENTRYPOINT ["/usr/bin/master"]
CMD ["start", "--bind-address", "0.0.0.0"]
