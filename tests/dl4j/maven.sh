#!/usr/bin/env bash
# Runs Maven quietly, with what it downloads and what JavaCPP unpacks kept under .deps/.
set -euo pipefail
deps=$(cd "$(dirname "$0")/../.." && pwd)/.deps
# Short runs are quickest without the optimising compiler.
export MAVEN_OPTS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC ${MAVEN_OPTS:-}"
exec mvn --batch-mode --no-transfer-progress -Dorg.slf4j.simpleLogger.defaultLogLevel=warn \
  -Dmaven.repo.local="$deps/maven" \
  -Dorg.bytedeco.javacpp.cachedir="$deps/javacpp" "$@"
