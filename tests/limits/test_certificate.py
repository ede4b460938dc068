"""An operator's own certificate."""

import hashlib
import socket
import ssl
import subprocess

import pytest

EC = ("ec", "-pkeyopt", "ec_paramgen_curve:P-256")


def openssl(*args):
    return subprocess.run(["openssl", *map(str, args)], check=True, capture_output=True).stdout


def certify(directory, name, key=EC, issuer=None):
    """Makes NAME.crt, and NAME.key unless that is there."""
    path = directory / f"{name}.key"
    own = ("-key", path) if path.exists() else ("-newkey", *key, "-noenc", "-keyout", path)
    by = ("-CA", directory / f"{issuer}.crt", "-CAkey", directory / f"{issuer}.key")
    names = ("-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}")
    openssl("req", "-x509", *own, *(by if issuer else ()), *names, "-out", path.with_suffix(".crt"))
    return path.with_suffix(".crt").read_text()


def pin_of(key):
    return hashlib.sha256(openssl("pkey", "-in", key, "-pubout", "-outform", "DER")).hexdigest()


@pytest.mark.parametrize("key", [EC, ("rsa:2048",)])
def test_links_pin_the_operators_key_and_outlast_a_renewal(start_server, tmp_path, key):
    root, middle = certify(tmp_path, "root"), certify(tmp_path, "middle", issuer="root")
    chain, config = tmp_path / "chain.pem", tmp_path / "outboard.ini"
    chain.write_text("\ufeff" + certify(tmp_path, "lab", key, "middle") + middle, newline="\r\n")
    config.write_text("certificate = chain.pem\nkey = lab.key")
    server = start_server("--config", config)
    assert server.link.endswith("/" + pin_of(tmp_path / "lab.key"))
    server.run("true")

    # Whoever trusts only the root is sent the rest of the chain.
    context = ssl.create_default_context(cadata=root)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        context.wrap_socket(connection, server_hostname="lab").close()

    chain.write_text(certify(tmp_path, "lab", issuer="middle") + middle)
    server.restart()
    server.run("true")
    assert "key has changed" not in server.log

    config.write_text("")
    server.restart()
    assert "the server's key has changed" in server.log
    assert "does not match the link's pin" in server.run("true", status=125).stderr
    server.run("true", link=server.invite("tester"))


def test_a_link_can_be_made_before_the_first_start(outboard, tmp_path):
    both = certify(tmp_path, "lab") + (tmp_path / "lab.key").read_text()
    (tmp_path / "both.pem").write_text(both)
    (config := tmp_path / "outboard.ini").write_text("certificate = both.pem\nstate = kept")
    link = outboard("invite", "ann", "--config", config).stdout.strip()
    assert link.endswith("/" + pin_of(tmp_path / "lab.key"))
    assert "ann" in outboard("users", "--state", tmp_path / "kept").stdout


def test_files_that_cannot_be_used_are_named(outboard, tmp_path):
    lab, stranger = certify(tmp_path, "lab"), certify(tmp_path, "stranger")
    certify(tmp_path, "short", ("rsa:1024",))
    (tmp_path / "damaged.crt").write_text(lab + stranger[:100] + stranger[140:])
    locked = ("-aes128", "-passout", "pass:secret", "-out", tmp_path / "locked.key")
    openssl("pkey", "-in", tmp_path / "lab.key", *locked)
    for certificate, key, complaint in [
        ("lab.crt", "stranger.key", "stranger.key does not match the first certificate in"),
        ("lab.crt", "missing.key", "missing.key: No such file"),
        ("lab.crt", "lab.crt", "lab.crt holds no private key"),
        ("lab.key", "lab.key", "lab.key holds no certificate"),
        ("lab.crt", "locked.key", "locked.key has a passphrase"),
        ("short.crt", "short.key", "short.key is too short"),
        ("damaged.crt", "lab.key", "damaged.crt is damaged"),
    ]:
        config = tmp_path / "outboard.ini"
        config.write_text(f"certificate = {certificate}\nkey = {key}\nlisten = 127.0.0.1:0")
        assert complaint in outboard("serve", "--config", config, status=1).stderr
