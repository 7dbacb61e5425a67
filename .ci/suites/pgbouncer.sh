# The store behind PgBouncer as it comes, in session mode.
source "$(dirname "$0")/../lib.sh"

install_once pgbouncer from_debian pgbouncer libc-ares2 libevent-2.1-7
source .ci/postgres.sh

pooled=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
cp -r "$SAYSO_OUTSIDE/pgbouncer" "$scratch/pgbouncer"
echo "\"sayso\" \"$(<"$scratch/run/password")\"" >"$scratch/pgbouncer/users"
cat >"$scratch/pgbouncer/ini" <<SETTINGS
[databases]
* = host=127.0.0.1 port=$port
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $pooled
unix_socket_dir =
auth_type = scram-sha-256
auth_file = $scratch/pgbouncer/users
SETTINGS
LD_LIBRARY_PATH=$(echo "$scratch"/pgbouncer/usr/lib/*-gnu) \
  $as_owner "$scratch/pgbouncer/usr/sbin/pgbouncer" --quiet "$scratch/pgbouncer/ini" &
pooler=$!
until (: <"/dev/tcp/127.0.0.1/$pooled") 2>/dev/null; do kill -0 "$pooler"; sleep 0.1; done

read -ra tests <<<"${SAYSO_TEST_COMMAND:-cargo test --locked --test it --}"
status=0
SAYSO_TEST_POSTGRES=${postgres_url/:$port\//:$pooled/} "${tests[@]}" governing::keys:: asking::grants:: || status=$?
kill "$pooler"
exit $status
