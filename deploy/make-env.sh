#!/bin/sh
# Writes .env beside the Compose files, with a random value for each secret. It never replaces one.
set -euC
cd "$(dirname "$0")"
umask 077
{
  echo "# Set one of these two."
  echo "ANTHROPIC_API_KEY="
  echo "OPENAI_API_KEY="
  for name in SWARM_TOKEN DAEMON_PASSWORD OPERATOR_PASSWORD PUBLISHER_PASSWORD ROUTE_PASSWORD \
    STORE_PASSWORD STORE_ADMIN_PASSWORD MQTT_CLIENT_ID; do
    echo "$name=$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')"
  done
} > .env
echo "Wrote $PWD/.env. Put your model's API key there."
