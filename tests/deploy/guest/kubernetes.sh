# shellcheck shell=bash
# Makes the guest a node of the cluster whose control plane is on the host, at 10.0.2.2.

source ./images.sh

# There is no default route.
ip address add 10.0.2.15/24 dev eth0
ip link set eth0 up
modprobe br_netfilter
echo 1 >/proc/sys/net/ipv4/ip_forward

mkdir -p /etc/cni/net.d
cp node/network.conflist /etc/cni/net.d/
cp node/containerd.toml /etc/containerd/config.toml
systemctl restart containerd

start_docker
import_base_image
docker build --quiet --network=none --tag=payments:1.0 --tag=payments:1.1 . >/dev/null
pack /usr/bin/sleep | docker import --change='ENTRYPOINT ["sleep", "infinity"]' - sandbox:1.0 >/dev/null
cp /usr/lib/postgresql/*/bin/pg_isready /usr/local/bin/
pack /usr/sbin/pgbouncer /usr/local/bin/pg_isready |
  docker import --change='USER 10002' - payments-pgbouncer:1.0 >/dev/null
docker save payments:1.{0,1} sandbox:1.0 payments-pgbouncer:1.0 | ctr --namespace=k8s.io images import - >/dev/null
systemctl stop docker.socket docker
echo "== $(containerd --version), $(pgbouncer --version | sed -n 1p)"

./kube-proxy --kubeconfig=node.kubeconfig --hostname-override=guest --cluster-cidr=10.244.0.0/24 \
  --healthz-bind-address=127.0.0.1:10256 --conntrack-max-per-core=0 &
./kubelet --kubeconfig=node.kubeconfig --hostname-override=guest --node-ip=10.0.2.15 --config=node/kubelet.yaml
