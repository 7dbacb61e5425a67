# The official everything, filesystem, memory and git servers, directly and through Sayso, and the
# profiles against their servers.
source "$(dirname "$0")/../lib.sh"

install_once node22 from_conda_forge nodejs=22
export PATH="$SAYSO_OUTSIDE/node22/bin:$PATH"
install_once servers-node from_npm \
  @modelcontextprotocol/server-everything@2026.8.31 \
  @modelcontextprotocol/server-filesystem@2026.8.31 \
  @modelcontextprotocol/server-memory@2026.8.31
install_once servers-python from_pypi mcp==2.4.1 mcp-server-git==2026.10.19 mcp-server-fetch==2026.10.24
install_once servers-sqlite from_pypi mcp==1.30.0 mcp-server-sqlite==2025.4.25

ignored_tests mcp::comparison:: asking::profiles:: --skip catalogs
