#!/bin/sh
# This script stands in for flannel's CNI plugin. Like that plugin, it hands a pod to the
# bridge plugin, with the network's "delegate" settings and the subnet that flanneld wrote.
set -eu
if [ "$CNI_COMMAND" = VERSION ]; then
	exec "${0%/*}/bridge"
fi
. /run/flannel/subnet.env
delegate=$(sed -n 's/.*"delegate": *{\([^}]*\)}.*/\1/p')
exec "${0%/*}/bridge" <<END
{"cniVersion": "1.0.0", "name": "pods", "type": "bridge", "mtu": $FLANNEL_MTU, $delegate,
 "ipam": {"type": "host-local", "subnet": "${FLANNEL_SUBNET%.*}.0/24", "routes": [{"dst": "$FLANNEL_NETWORK"}]}}
END
