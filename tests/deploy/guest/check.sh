#!/bin/bash
# Runs in the guest, from a disk that also has the recipes and the programs. Usage: check.sh PLATFORM
set -eEuo pipefail
shopt -s inherit_errexit
exec >/dev/ttyS0 2>&1
cd "$(dirname "$0")"
trap 'echo "FAILED at ${BASH_SOURCE[0]}:$LINENO"; SYSTEMD_COLORS=0 journalctl --no-pager --lines=60' ERR

# shellcheck source=/dev/null
source "./$1.sh"
echo "every check in the guest passed"
