# shellcheck shell=bash
# Makes the guest a node of the cluster whose control plane is on the host, at 10.0.2.2.

source ./images.sh

# There is no default route.
ip address add 10.0.2.15/24 dev eth0
ip link set eth0 up
modprobe --all br_netfilter nf_conntrack
echo 1 >/proc/sys/net/ipv4/ip_forward
iptables --table nat --append POSTROUTING --out-interface eth0 --jump MASQUERADE

mkdir -p /etc/cni/net.d
cp node/network.conflist /etc/cni/net.d/
cp node/containerd.toml /etc/containerd/config.toml

start_docker
import_base_image
docker build --quiet --network=none --tag=payments:1.0 --tag=payments:1.1 . >/dev/null
make_image sandbox:1.0 'ENTRYPOINT ["sleep", "infinity"]' /usr/bin/sleep
cp /usr/lib/postgresql/*/bin/pg_isready /usr/local/bin/
make_image payments-pgbouncer:1.0 'USER 10002' /usr/sbin/pgbouncer /usr/local/bin/pg_isready
docker save payments:1.{0,1} sandbox:1.0 payments-pgbouncer:1.0 | ctr --namespace=k8s.io images import - >/dev/null
systemctl stop docker.socket docker
echo "== $(containerd --version), $(pgbouncer --version | sed -n 1p)"

export GOGC=400
node=(--kubeconfig=node.kubeconfig --hostname-override=guest)
./kube-proxy "${node[@]}" --bind-address=10.0.2.15 --cluster-cidr=10.244.0.0/24 \
  --healthz-bind-address=127.0.0.1:10256 --conntrack-max-per-core=0 &
./kubelet "${node[@]}" --node-ip=10.0.2.15 --config=node/kubelet.yaml --housekeeping-interval=1h &
# Neither ends unless it fails.
wait -n
