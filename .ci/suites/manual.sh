# The walk-through of docs/contracts.md and the guides in docs/guides, in a real shell. They need
# curl 7.82 or later, and jq.
source "$(dirname "$0")/../lib.sh"

ignored_tests refunds::manual::
ignored_tests guides::
