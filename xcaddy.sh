#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"

usage() {
	cat <<'USAGE'
usage: ./xcaddy.sh [xcaddy flags]       build ./caddy with the webhook modules
       ./xcaddy.sh run [xcaddy flags]   build it, then run Caddyfile.example

Flags go to "xcaddy build", such as: --with github.com/caddy-dns/cloudflare

The example keeps its token, secret and data in .run/. It listens on loopback, at
DISPATCH_PORT (8071), VERIFY_PORT (8072) and APP_PORT (8073).
USAGE
}

build() {
	local module version
	module=$(go list -m)
	version=$(go list -m -f '{{.Version}}' github.com/caddyserver/caddy/v2)
	# Without @v0.0.0, xcaddy would look for a published version of the module.
	go tool xcaddy build "$version" --output ./caddy --with "$module@v0.0.0=$PWD" "$@"
}

random() { head -c "$1" /dev/urandom | base64; }

# await WHAT COMMAND... waits up to a minute for the command to succeed.
await() {
	local what=$1 deadline=$((SECONDS + 60))
	shift
	until "$@"; do
		if ! kill -0 "$caddy" 2>/dev/null || ((SECONDS > deadline)); then
			cat .run/caddy.log >&2
			echo "Gave up waiting for $what; Caddy's log is above." >&2
			exit 1
		fi
		sleep 0.1
	done
}

# publish PAYLOAD sends one event. It writes the HTTP request itself, so that curl need not be installed.
publish() {
	local answer
	exec 3<>"/dev/tcp/127.0.0.1/$DISPATCH_PORT"
	printf '%s\r\n' "POST /send/acme/invoice.paid HTTP/1.0" "Host: 127.0.0.1" \
		"Authorization: Bearer $(<.run/token)" "Content-Length: ${#1}" "" >&3
	printf '%s' "$1" >&3
	answer=$(cat <&3)
	exec 3<&-
	if [[ $answer != "HTTP/1."?" 202"* ]]; then
		printf 'The first event was refused:\n%s\n' "$answer" >&2
		exit 1
	fi
}

run() {
	export DISPATCH_PORT=${DISPATCH_PORT:-8071} VERIFY_PORT=${VERIFY_PORT:-8072} APP_PORT=${APP_PORT:-8073}
	# If another Caddy is listening on a port, Caddy shares the port with it and reports no error.
	for port in "$DISPATCH_PORT" "$VERIFY_PORT" "$APP_PORT"; do
		if (: <>"/dev/tcp/127.0.0.1/$port") 2>/dev/null; then
			echo "Port $port is taken. Choose others with DISPATCH_PORT, VERIFY_PORT and APP_PORT." >&2
			exit 1
		fi
	done
	build "$@"

	umask 077
	mkdir -p .run
	[[ -s .run/token ]] || random 24 | tr '+/' '-_' >.run/token
	[[ -s .run/secret ]] || echo "whsec_$(random 32)" >.run/secret
	: >.run/app.log
	: >.run/caddy.log

	XDG_DATA_HOME=$PWD/.run XDG_CONFIG_HOME=$PWD/.run \
		./caddy run --config Caddyfile.example --adapter caddyfile >>.run/app.log 2>>.run/caddy.log &
	caddy=$!
	trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT
	trap 'exit 0' INT TERM
	await "Caddy to start" grep -q "serving initial configuration" .run/caddy.log

	local invoice=inv_$RANDOM now event='{"type":"invoice.paid","timestamp":"%s","data":{"id":"%s"}}'
	now=$(date -u +%Y-%m-%dT%H:%M:%SZ)
	# shellcheck disable=SC2059
	publish "$(printf "$event" "$now" "$invoice")"
	await "the first event to arrive" grep -q "$invoice" .run/app.log

	# shellcheck disable=SC2059
	cat <<DONE

The first event arrived: dispatcher (:$DISPATCH_PORT) -> verifier and queue (:$VERIFY_PORT) -> app (:$APP_PORT).
Send another:

  curl http://127.0.0.1:$DISPATCH_PORT/send/acme/invoice.paid -H "Authorization: Bearer \$(cat $(printf %q "$PWD")/.run/token)" -d '$(printf "$event" "$now" inv_2)'

The console is at http://127.0.0.1:$DISPATCH_PORT/console/; log in with the token in .run/token.
Caddy's log is in .run/caddy.log. Ctrl-C stops it. What the app receives:

DONE
	tail -n +1 -f .run/app.log &
	wait "$caddy"
}

case ${1:-} in
-h | --help | help) usage ;;
run) run "${@:2}" ;;
"" | -*) build "$@" ;;
*) usage >&2 && exit 2 ;;
esac
