FROM debian:trixie-slim
# A new volume takes its owner from this folder.
RUN install --directory --owner=10001 --group=10001 /var/lib/payments
COPY payments /usr/local/bin/
USER 10001:10001
# The journal's path is relative, so it lands here.
WORKDIR /var/lib/payments
ENV LISTEN=0.0.0.0:8080
# In brackets, so that the program is PID 1 and gets SIGTERM.
ENTRYPOINT ["/usr/local/bin/payments"]
