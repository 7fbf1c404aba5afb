"""Credentials and TLS, against brokers that demand them."""

import base64
import json
import os
import subprocess

import nkeys
import pytest

from swarm.bus import probe
from swarm.config.load import load_config
from swarm.core.errors import Unavailable
from tests.support.waiting import program

SECRET = "s3cret/pass"


async def reach(site, bus):
    site.configure(bus=bus)
    await probe(load_config(site.config))


def key_pair(kind):
    return nkeys.from_seed(bytearray(nkeys.encode_seed(os.urandom(32), kind)))


def jwt(issuer, subject, kind, streams=-1):
    def encoded(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=")

    unlimited = {"subs": -1, "data": -1, "payload": -1}
    limits = {"limits": unlimited | {"conn": -1, "disk_storage": streams, "mem_storage": streams, "streams": streams}}
    claims = {"iss": issuer.public_key.decode(), "sub": subject.public_key.decode(), "iat": 1, "jti": kind}
    claims["nats"] = {"type": kind, "version": 2} | {"user": unlimited, "account": limits}.get(kind, {})
    signed = b".".join(encoded(json.dumps(part).encode()) for part in ({"typ": "JWT", "alg": "ed25519-nkey"}, claims))
    return (signed + b"." + encoded(issuer.sign(signed))).decode()


@pytest.mark.parametrize("way", ["password", "token", "mqtt"])
async def test_credentials_open_the_broker_and_are_never_shown(site, request, tmp_path, caplog, way):
    server = request.getfixturevalue("mosquitto" if way == "mqtt" else "nats_server")
    if way == "mqtt":
        subprocess.run([program("mosquitto_passwd"), "-b", "-c", tmp_path / "users", "ann", SECRET], check=True)
        server.restart(f"allow_anonymous false\npassword_file {tmp_path / 'users'}")
    else:
        server.restart(f'authorization {{ {"token" if way == "token" else "user: ann, password"}: "{SECRET}" }}')
    caplog.set_level("DEBUG")
    url = server.url.replace("://", "://s3cret%2Fpass@" if way == "token" else "://ann:s3cret%2Fpass@")
    await reach(site, url)
    assert SECRET in load_config(site.config).secrets()
    with pytest.raises(Unavailable, match="Check the credentials") as refusal:
        await reach(site, url.replace("pass@", "wrong@"))
    assert "s3cret" not in f"{refusal.value}{caplog.text}"


async def test_an_nkey_opens_nats(site, nats_server):
    user = key_pair(nkeys.PREFIX_BYTE_USER)
    nats_server.restart(f"authorization {{ users: [{{nkey: {user.public_key.decode()}}}] }}")
    (site.folder / "seed").write_bytes(user.seed + b"\r\n")
    await reach(site, {"url": nats_server.url, "nkey": "seed"})
    (site.folder / "seed").write_bytes(b"not a seed")
    with pytest.raises(Unavailable, match="Cannot sign in"):
        await reach(site, {"url": nats_server.url, "nkey": "seed"})


async def test_a_credentials_file_opens_nats(site, nats_server):
    operator, user = key_pair(nkeys.PREFIX_BYTE_OPERATOR), key_pair(nkeys.PREFIX_BYTE_USER)
    account, system = key_pair(nkeys.PREFIX_BYTE_ACCOUNT), key_pair(nkeys.PREFIX_BYTE_ACCOUNT)
    nats_server.restart(
        f'operator: "{jwt(operator, operator, "operator")}"\nsystem_account: {system.public_key.decode()}\n'
        f'resolver: MEMORY\nresolver_preload {{ {account.public_key.decode()}: "{jwt(operator, account, "account")}"\n'
        f'{system.public_key.decode()}: "{jwt(operator, system, "account", streams=0)}" }}'
    )
    blocks = {"NATS USER JWT": jwt(account, user, "user"), "USER NKEY SEED": user.seed.decode()}
    text = "".join(f"-----BEGIN {name}-----\n{body}\n------END {name}------\n\n" for name, body in blocks.items())
    (site.folder / "user.creds").write_text(text, "utf-16", newline="\r\n")
    await reach(site, {"url": nats_server.url, "credentials": "user.creds"})
    (site.folder / "user.creds").write_text("something else\n")
    with pytest.raises(Unavailable, match=r"user\.creds"):
        await reach(site, {"url": nats_server.url, "credentials": "user.creds"})


@pytest.mark.parametrize(("fixture", "scheme"), [("nats_server", "tls"), ("mosquitto", "mqtts")])
async def test_tls_checks_the_brokers_certificate(site, request, tmp_path, fixture, scheme):
    server, cert, key = request.getfixturevalue(fixture), tmp_path / "cert.pem", tmp_path / "key.pem"
    make = (
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run([program("openssl"), *make.split(), "-out", cert, "-keyout", key], check=True, capture_output=True)
    server.restart(
        f'tls {{ cert_file: "{cert}", key_file: "{key}", ca_file: "{cert}", verify: true }}'
        if scheme == "tls"
        else f"cafile {cert}\ncertfile {cert}\nkeyfile {key}\nrequire_certificate true"
    )
    url = f"{scheme}://127.0.0.1:{server.port}"
    await reach(site, f"{url}?ca=cert.pem&cert=cert.pem&key=key.pem")
    with pytest.raises(Unavailable, match=r"bus\.ca"):
        await reach(site, url)
