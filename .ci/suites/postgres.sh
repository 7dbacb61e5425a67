# Running for a team: every integration test again on a throwaway PostgreSQL, then replicas and
# outages, the metrics under promtool, and pages under their receivers' own libraries.
source "$(dirname "$0")/../lib.sh"

install_once promtool from_debian prometheus
install_once paging from_pypi standardwebhooks==1.1.0 slack-sdk==3.47.0

ignored_tests operations:: paging::formats::

source .ci/postgres.sh
export SAYSO_TEST_POSTGRES=$postgres_url

# Recovery from a crash syncs every database, so this goes before the tests that make hundreds.
ignored_tests postgres_crashing
ignored_tests postgres:: payments:: governing:: real::login:: paging::delivery:: --skip postgres_crashing
read -ra tests <<<"${SAYSO_TEST_COMMAND:-cargo test --locked --test it --}"
"${tests[@]}"
