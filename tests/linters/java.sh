# shellcheck shell=bash disable=SC2154
# Google's formatter, and Checkstyle with Google's rules.
if grep -q '\.java$' <<<"$files"; then
  need mvn "on Debian: sudo apt-get install default-jdk-headless maven"
  release=1.28.0
  formatter=$deps/google-java-format-$release-all-deps.jar
  [ -f "$formatter" ] || tests/dl4j/maven.sh -DoutputDirectory="$deps" \
    org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy \
    -Dartifact=com.google.googlejavaformat:google-java-format:$release:jar:all-deps
  format_java=(java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -jar "$formatter")
  if [ "$command" = format ]; then
    on_files '\.java$' "${format_java[@]}" --replace
  else
    on_files '\.java$' "${format_java[@]}" --dry-run --set-exit-if-changed
    tests/dl4j/maven.sh --file integrations/dl4j checkstyle:check
  fi
fi
