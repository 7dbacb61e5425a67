# Codex, Gemini CLI and Claude Code, each freshly installed and driven by a scripted model.
source "$(dirname "$0")/../lib.sh"

install_once node22 from_conda_forge nodejs=22
export PATH="$SAYSO_OUTSIDE/node22/bin:$PATH"
install_once clients from_npm @openai/codex@0.177.3 @google/gemini-cli@0.72.0 @anthropic-ai/claude-code@2.1.358

# They run with no network but loopback, so nothing can reach their makers.
[[ ${SAYSO_TEST_COMMAND-} ]] || cargo test --locked --test it --no-run
export SAYSO_TEST_COMMAND="unshare --map-root-user --net python3 .ci/loopback.py ${SAYSO_TEST_COMMAND:-cargo test --locked --offline --test it --}"
ignored_tests real::clients:: --test-threads 1
