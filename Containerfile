# Wraps the binary that `make dist` has built:
#   podman build --build-arg ARCH=amd64 -t localhost/master .
FROM scratch
ARG ARCH=amd64
COPY dist/linux-${ARCH}/master /usr/bin/master
USER 65532
ENTRYPOINT ["/usr/bin/master"]
