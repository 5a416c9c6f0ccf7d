# shellcheck shell=bash
# What a single service must do, under Docker and under systemd alike.

# Usage: expect WHAT EXPECTED ACTUAL
expect() {
  [ "$2" = "$3" ] || { echo "FAILED: $1: expected '$2', got '$3'"; return 1; }
  echo "ok: $1"
}

# Usage: request PATH [JSON]. Prints the status, or nothing if there is no answer.
# An emulated curl would take much of the readiness delay to start.
request() {
  local body=${2-} method=${2+POST} status=
  {
    printf '%s\r\n' "${method:-GET} $1 HTTP/1.1" 'Host: localhost' 'Content-Type: application/json' \
      "Content-Length: ${#body}" '' >&4
    printf %s "$body" >&4
    read -r -t 60 _ status _ <&4
  } 2>/dev/null 4<>/dev/tcp/127.0.0.1/8080 || true
  echo "$status"
}

send() {
  request /webhooks "{\"id\": \"$1\"}"
}

# Leaves a request half sent on descriptor 3. The server answers `Expect` once the handler reads,
# so the request is known to be in flight.
begin_request() {
  exec 3<>/dev/tcp/127.0.0.1/8080
  printf '%s\r\n' 'POST /webhooks HTTP/1.1' 'Host: localhost' 'Content-Type: application/json' \
    'Content-Length: 9' 'Expect: 100-continue' '' >&3
  read -r -t 60 _ status _ <&3
  expect "a request is left half sent" 100 "$status"
}

# Usage: await EXPECTED COMMAND... Waits until the command prints that.
await() {
  local limit=$((SECONDS + 300))
  until [ "$("${@:2}")" = "$1" ]; do
    [ $SECONDS -lt $limit ] || { echo "FAILED: '${*:2}' never gave '$1'"; return 1; }
    sleep 0.1
  done
}

# The ids that every run so far has charged, in order.
charged() {
  service_log | sed -n 's/^charging //p' | paste --serial --delimiters=' '
}

# The same story on every platform, which supplies the `service_*` functions.
check_service() {
  service_start
  await 200 request /readyz
  check_platform
  expect "a webhook is accepted" 202 "$(send before)"
  await before charged
  service_stop
  expect "the stop is clean" 0 "$(service_exit_code)"

  service_start
  await 200 request /readyz
  expect "the next run accepts a repeat" 202 "$(send before)"
  expect "and a new webhook" 202 "$(send killed)"
  await "before killed" charged
  echo "ok: it charges only the new one"

  kill -KILL "$(service_pid)"
  await 1 service_restarts
  await 200 request /readyz
  expect "after SIGKILL it is restarted, and accepts a repeat" 202 "$(send killed)"

  begin_request
  service_stop
  exec 3>&-
  expect "it exits over_budget before SIGKILL" 75 "$(service_exit_code)"
  expect "nothing was charged twice" "before killed" "$(charged)"
}
