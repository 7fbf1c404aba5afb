#!/bin/sh
# Hashes the passwords that the environment holds, and starts the broker, which wants to own both of these files.
set -euf
umask 077
mkdir -p /run/mosquitto
cp /etc/mosquitto/acl /run/mosquitto/acl
printf '%s:%s\n' swarm "$DAEMON_PASSWORD" operator "$OPERATOR_PASSWORD" publisher "$PUBLISHER_PASSWORD" \
  > /run/mosquitto/passwords.new
for account in ${BOUND_ACCOUNTS:-}; do
  printf '%s\n' "$account" >> /run/mosquitto/passwords.new
done
mosquitto_passwd -U /run/mosquitto/passwords.new
mv /run/mosquitto/passwords.new /run/mosquitto/passwords
chown -R mosquitto /run/mosquitto
exec mosquitto -c /etc/mosquitto/mosquitto.conf
