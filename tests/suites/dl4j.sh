# shellcheck shell=bash disable=SC2154
# The adapter for Deeplearning4j, against the real framework.

# Debian's Java trusts the system's certificates, which conda-forge's does not.
system_packages=(default-jdk-headless maven)
if ! command -v javac >/dev/null || ! command -v mvn >/dev/null; then
  [ "$EUID" = 0 ] || die "the dl4j suite needs: sudo apt-get install ${system_packages[*]}"
  apt-get update >&2
  apt-get install --yes --no-install-recommends "${system_packages[@]}" >&2
fi
use_test_drivers
compile anydnn
"$root/tests/dl4j/maven.sh" --file "$root/integrations/dl4j" -DskipTests install >&2
