#!/bin/sh -e
grace=45
install payments /usr/local/bin/
install --mode=644 payments.service payments.socket /etc/systemd/system/
mkdir -p /etc/systemd/system/payments.service.d
cat > /etc/systemd/system/payments.service.d/grace.conf <<END
[Service]
TimeoutStopSec=$grace
Environment=GRACE_SECONDS=$grace
END
systemctl enable payments.service payments.socket
