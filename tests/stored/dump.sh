#!/usr/bin/env bash
# dump.sh VERSION SAYSO: has that version's binary move its stored home to PostgreSQL, and writes
# the database to VERSION.postgres.sql.
version=$1 sayso=$(realpath "$2")
cd "$(dirname "$0")/../.."
source .ci/lib.sh
source .ci/postgres.sh

cp -r "tests/stored/$version" "$scratch/home"
"$sayso" --home "$scratch/home" migrate --to "$postgres_url"
# Lines that begin with a backslash are for psql alone.
"$scratch/programs/bin/pg_dump" --inserts --no-owner --no-privileges "$postgres_url" |
  grep -Ev '^(--|\\(un)?restrict |$)' >"tests/stored/$version.postgres.sql"
