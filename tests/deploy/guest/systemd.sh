# shellcheck shell=bash
# The unit and its socket, as the manual installs them.

source ./service.sh

property() { systemctl show --value --property="$1" "${2:-payments}"; }

service_start() { systemctl start payments; }
service_stop() { systemctl stop --no-warn payments; }
service_pid() { property MainPID; }
service_restarts() { property NRestarts; }
service_exit_code() { property ExecMainStatus; }
service_log() { journalctl --sync && journalctl --unit=payments --output=cat; }

check_platform() {
  expect "READY=1 made the unit active" active "$(property ActiveState)"
  expect "the journal is in the state directory" /var/lib/payments/charges.db "$(ls /var/lib/payments/*.db)"
}

echo "== $(systemctl --version | sed -n 1p)"
./install.sh
expect "systemd-analyze finds nothing" "" "$(systemd-analyze verify /etc/systemd/system/payments.{service,socket} 2>&1)"
# This starts network.target. It also names the unit, whose result systemd then keeps after a stop.
systemd-run --quiet --unit=wants --remain-after-exit --property=Wants=network.target \
  --property=Before=payments.service true

check_service
expect "exit code 75 does not fail the unit" "inactive success" "$(property ActiveState) $(property Result)"

service_start
expect "it is ready as soon as systemctl start returns" 200 "$(request /readyz)"
begin_request
kill -TERM "$(service_pid)"
await deactivating property ActiveState
echo "ok: STOPPING=1 tells systemd of a stop that it did not ask for: $(property StatusText)"
exec 3>&-
await inactive property ActiveState

service_start
expect "the network is up" active "$(property ActiveState network.target)"
# Order holds within one transaction, as at a reboot, and `systemctl stop` makes one for each unit.
systemd-run --quiet --property='Conflicts=network.target payments.service' true
await inactive property ActiveState
await inactive property ActiveState network.target
order=$(($(property ActiveExitTimestampMonotonic network.target) >= $(property InactiveEnterTimestampMonotonic)))
expect "network.target stops only after the unit has" 1 $order

# A journal of its own, so that the audit finds nothing from the kill above.
rm /var/lib/payments/*
printf '%s\n' '[Service]' 'Environment=PROVIDER=127.0.0.1:9000' >/etc/systemd/system/payments.service.d/provider.conf
systemctl daemon-reload
began=@$EPOCHSECONDS
service_start
./checks restarts
expect "no run failed" 0 "$(journalctl --unit=payments --output=cat --since="$began" | grep --count 'Failed with' || true)"

systemctl stop payments.socket
expect "stopping the socket stops the service too" inactive "$(property ActiveState)"
