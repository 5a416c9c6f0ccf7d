# shellcheck shell=bash
# Images for a guest that can reach no registry.

start_docker() {
  mkdir -p /etc/docker
  echo '{ "bridge": "none", "iptables": false, "ip6tables": false }' >/etc/docker/daemon.json
  systemctl start docker
}

# Usage: make_image TAG INSTRUCTION PROGRAM...
# The image has those programs, and the libraries that they and `payments` need.
make_image() {
  local libraries
  mapfile -t libraries < <(ldd "${@:3}" ./payments | grep --only-matching '\s/lib[^ ]*' | tr -d ' \t' | sort -u)
  tar --create --dereference --hard-dereference "${@:3}" "${libraries[@]}" 2>/dev/null |
    docker import --change="ENV PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin" --change="$2" - "$1" >/dev/null
}

# The guest's own shell and `install` stand in for the image that the Dockerfile starts from.
import_base_image() {
  make_image "$(sed -n 's/^FROM //p' Dockerfile)" 'CMD ["sh"]' /bin/sh /usr/bin/install
}
