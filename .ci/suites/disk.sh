# A full disk, on a small file system that only this script sees.
source "$(dirname "$0")/../lib.sh"

if [[ -z ${SAYSO_TEST_SMALL_DISK:-} ]]; then
  if ! unshare --map-root-user --mount true; then
    echo "NOT RUN: the full-disk test needs a mount namespace, which this machine refuses" >&2
    exit 0
  fi
  disk=$(mktemp -d)
  trap 'rmdir "$disk"' EXIT
  SAYSO_TEST_SMALL_DISK=$disk unshare --map-root-user --mount bash "$0"
else
  mount -t tmpfs -o size=40m tmpfs "$SAYSO_TEST_SMALL_DISK"
  ignored_tests a_stop_gets_through_a_full_disk
fi
