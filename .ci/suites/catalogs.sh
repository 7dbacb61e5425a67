# The diff, the scan and admission, on tool catalogs from releases of real servers. The catalogs are
# other people's work and are not in this repository: SAYSO_CATALOGS names their folder.
source "$(dirname "$0")/../lib.sh"

if [[ -z "${SAYSO_CATALOGS:-}" && ! -d ../shared/catalogs ]]; then
  echo "LEFT OUT: the tests on real catalogs. Set SAYSO_CATALOGS to their folder to run them."
  exit 0
fi
export SAYSO_CATALOGS="${SAYSO_CATALOGS:-$PWD/../shared/catalogs}"

ignored_tests catalogs
