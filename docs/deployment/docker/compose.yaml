services:
  payments:
    build: .
    image: payments:1.0
    restart: unless-stopped
    ports: ["127.0.0.1:8080:8080"]
    stop_grace_period: ${GRACE_SECONDS:-45}s
    environment:
      GRACE_SECONDS: ${GRACE_SECONDS:-45}
    read_only: true
    working_dir: /var/lib/payments
    volumes: ["journal:/var/lib/payments"]
volumes:
  journal:
