# shellcheck shell=bash
# The Dockerfile and the Compose file, on a Docker engine.

source ./images.sh
source ./service.sh

container=payments-payments-1
inspect() { docker inspect --format "{{$1}}" $container; }

# Each start is a new container, so that only the volume carries anything over.
service_start() {
  service_log >/tmp/log && mv /tmp/log /tmp/earlier.log
  docker compose --progress=quiet up --detach --force-recreate
}
service_stop() { docker compose --progress=quiet stop; }
service_pid() { inspect .State.Pid; }
service_restarts() { inspect .RestartCount; }
service_exit_code() { inspect .State.ExitCode; }
service_log() { cat /tmp/earlier.log && { docker logs $container 2>/dev/null || true; }; }

check_platform() {
  local process
  process=/proc/$(service_pid)
  expect "the program is PID 1" "payments 1" "$(<"$process/comm") $(awk '/^NSpid/ { print $NF }' "$process/status")"
  expect "it is not root" 10001 "$(stat --format=%u "$process")"
  expect "its root is read-only" ro "$(awk '$2 == "/" { print substr($4, 1, 2) }' "$process/mounts")"
  expect "it has one volume" 1 "$(inspect 'len .Mounts')"
  expect "the journal is in it" charges.db "$(basename "$(ls "$(inspect '(index .Mounts 0).Source')"/*.db)")"
}

start_docker
echo "== Docker $(docker version --format '{{.Server.Version}}'), $(docker compose version)"
import_base_image

touch /tmp/earlier.log
export COMPOSE_PROJECT_NAME=payments COMPOSE_FILE=compose.yaml:loopback.yaml
docker compose --progress=quiet build
check_service

service_start
await 200 request /readyz
service_stop &
await 503 request /readyz
expect "a webhook is accepted after readiness has failed" 202 "$(send during)"
wait $!
expect "it is charged, and the stop is clean" "before killed during 0" "$(charged) $(service_exit_code)"
