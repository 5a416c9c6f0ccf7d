# shellcheck shell=bash
# Images for a guest that can reach no registry.

start_docker() {
  mkdir -p /etc/docker
  echo '{ "bridge": "none", "iptables": false, "ip6tables": false }' >/etc/docker/daemon.json
  systemctl start docker
}

# Usage: pack PROGRAM... Prints a tar file of those, and of the libraries that they and `payments` need.
pack() {
  local libraries
  mapfile -t libraries < <(ldd "$@" ./payments | grep --only-matching '\s/lib[^ ]*' | tr -d ' \t' | sort -u)
  tar --create --dereference --hard-dereference "$@" "${libraries[@]}" 2>/dev/null
}

# The guest's own shell and `install` stand in for the image that the Dockerfile starts from.
import_base_image() {
  pack /bin/sh /usr/bin/install | docker import - "$(sed -n 's/^FROM //p' Dockerfile)" >/dev/null
}
