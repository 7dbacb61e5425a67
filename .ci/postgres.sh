# Sourced after lib.sh. Starts a throwaway PostgreSQL at $postgres_url, until the script ends.

# PostgreSQL refuses to run as root. It is installed in a folder that `nobody` can reach, which
# the checkout may not be.
umask 022
scratch=$(mktemp -d)
chmod 755 "$scratch"
export SAYSO_TEST_PG_CTL="$scratch/pg_ctl"
trap '"$SAYSO_TEST_PG_CTL" stop --mode immediate || true; rm -rf "$scratch"' EXIT
from_conda_forge "$scratch/programs" postgresql=18.6

mkdir "$scratch/run"
od -An -N16 -tx1 /dev/urandom | tr -d ' \n' >"$scratch/run/password"
chmod 700 "$scratch/run"
as_owner=
if [[ $EUID == 0 ]]; then
  chown -R nobody "$scratch/run"
  as_owner="setpriv --reuid nobody --regid $(id -g nobody) --clear-groups"
fi
cat >"$SAYSO_TEST_PG_CTL" <<SCRIPT
#!/bin/sh
cd "$scratch/run" && exec $as_owner "$scratch/programs/bin/pg_ctl" --silent -D data --log log "\$@"
SCRIPT
chmod +x "$SAYSO_TEST_PG_CTL"

# The locale sorts unlike SQLite, as most real databases' do. Hashing the password in
# full would be most of a debug build's time.
"$SAYSO_TEST_PG_CTL" initdb -o "--username sayso --pwfile password --auth scram-sha-256 --no-sync \
  --encoding UTF8 --locale C --locale-provider icu --icu-locale da --set scram_iterations=1"
port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
cat >>"$scratch/run/data/postgresql.conf" <<SETTINGS
listen_addresses = '127.0.0.1'
port = $port
unix_socket_directories = ''
max_connections = 500
SETTINGS
"$SAYSO_TEST_PG_CTL" start
postgres_url="postgres://sayso:$(<"$scratch/run/password")@127.0.0.1:$port/postgres"
