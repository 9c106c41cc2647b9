#!/bin/sh
# Written by `master certs rotate-ca`. Run it as root on a node. It gives the kubelet the
# cluster's current CAs, and has it ask for new certificates with the one that it has.
# Containers keep running. It holds no secret, and is safe to repeat.
set -eu

node_trust=@NODE_TRUST@
serving_ca=@SERVING_CA@
client_ca=@CLIENT_CA@
# A kubelet serves nothing while it waits for a serving certificate, which may need an approval.
renew_server=@RENEW_SERVER@
pki=/var/lib/kubelet/pki

fail() {
	echo "$1" >&2
	exit 1
}

install_ca() {
	echo "$1" | base64 -d >"$2.new"
	chmod 644 "$2.new"
	mv "$2.new" "$2"
}

if [ -f /etc/kubernetes/kubelet.conf ]; then
	kubeconfig=/etc/kubernetes/kubelet.conf
	bootstrap=/etc/kubernetes/bootstrap-kubelet.conf
elif [ -f @KUBECONFIG@ ]; then
	kubeconfig=@KUBECONFIG@
	bootstrap=@BOOTSTRAP_FILE@
else
	fail "This host has no kubelet that joined with kubeadm or with the files of 'master token create --output'."
fi
grep -q "$pki/kubelet-client-current.pem" "$kubeconfig" ||
	fail "$kubeconfig does not use $pki/kubelet-client-current.pem, so this kubelet does not renew its certificate. Join the node again."

if [ "$bootstrap" = @BOOTSTRAP_FILE@ ]; then
	install_ca "$serving_ca" @SERVING_CA_FILE@
	install_ca "$client_ca" @CLIENT_CA_FILE@
else
	install_ca "$node_trust" /etc/kubernetes/pki/ca.crt
fi

# A kubelet without a certificate asks for one with its bootstrap kubeconfig, and writes its
# own kubeconfig anew from that.
umask 077
sed -e "s|certificate-authority\(-data\)\{0,1\}: .*|certificate-authority-data: $node_trust|" \
	-e "s|kubelet-client-current|kubelet-client-previous|" "$kubeconfig" >"$bootstrap"
systemctl stop kubelet
if [ -e $pki/kubelet-client-current.pem ]; then
	mv -f $pki/kubelet-client-current.pem $pki/kubelet-client-previous.pem
fi
wanted=client
if [ $renew_server = true ] && [ -e $pki/kubelet-server-current.pem ]; then
	wanted="client server"
	rm $pki/kubelet-server-current.pem
fi
systemctl start kubelet

for kind in $wanted; do
	waited=0
	until [ -e "$pki/kubelet-$kind-current.pem" ]; do
		[ $waited -lt 120 ] ||
			fail "The kubelet has no $kind certificate after 2 minutes, and keeps asking. See 'master kubectl get csr' and 'journalctl -u kubelet'."
		waited=$((waited + 1))
		sleep 1
	done
done
rm -f "$bootstrap" $pki/kubelet-client-previous.pem
echo "The kubelet has the cluster's current CAs, and new certificates."
