# Added to compose.yaml in the guest, where the program listens on the guest's own loopback.
services:
  payments:
    build: { network: none }
    network_mode: host
    ports: !reset []
    environment:
      LISTEN: 127.0.0.1:8080
