#!/usr/bin/env python3
"""Goes from three bare hosts to a reply and back, with a real sshd on each.

Each host is a network namespace of the script's own. The other two cannot see baton, its ggml, the
fmt library or the model. It needs root, as sshd does, and `ip`, `unshare` and `nsenter`.
"""

import argparse
import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness import BUILD, Baton, even_split, output_of
from private_network import SUBNET, bridged_host, leave_the_host_network, network_of
from relay import running

NAMES = ["first", "second", "third"]
KEY = "check-launch"


def write_ssh_files(folder: Path) -> None:
    for name in ("host_key", "user_key"):
        output_of("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name)
    (folder / "known_hosts").write_text("* " + (folder / "host_key.pub").read_text())
    hosts = [f"Host {name}\n HostName {SUBNET}.{i + 1}\n" for i, name in enumerate(NAMES)]
    common = f"Host *\n IdentityFile {folder}/user_key\n UserKnownHostsFile {folder}/known_hosts\n"
    (folder / "ssh_config").write_text("".join(hosts) + common)


@contextmanager
def ssh_host(folder: Path, number: int, hidden: set[Path]) -> Iterator[list[object]]:
    home = folder / f"the {NAMES[number - 1]}'s $HOME"
    settings = {
        "HostKey": folder / "host_key",
        "AuthorizedKeysFile": folder / "user_key.pub",
        "StrictModes": "no",
        "PidFile": "none",
        "SetEnv": f'"XDG_CACHE_HOME={home}" "XDG_STATE_HOME={home}" "XDG_CONFIG_HOME={home}"',
    }
    with bridged_host(number) as inside:
        output_of(*inside, "mount", "-t", "tmpfs", "none", "/run")
        output_of(*inside, "mkdir", "/run/sshd")
        output_of(*inside, "mount", "--bind", folder / "ssh_config", "/etc/ssh/ssh_config")
        for path in sorted(hidden, reverse=True):
            cover = ["-t", "tmpfs", "none"] if path.is_dir() else ["--bind", "/dev/null"]
            output_of(*inside, "mount", *cover, path)
        options = [f"-o{name}={value}" for name, value in settings.items()]
        with running(*inside, "/usr/sbin/sshd", "-D", "-f", "/dev/null", *options):
            while ":22" not in output_of(*inside, "ss", "-ltn"):
                time.sleep(0.05)
            yield inside


def programs_on(inside: list[object]) -> list[str]:
    names = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if network_of(process.name) == network_of(inside[2]):
                names.append((process / "comm").read_text().strip())
        except OSError:
            continue  # it has ended
    return sorted(names)


def reply_from(address: str) -> str:
    body = {"prompt": "In a relay race, the baton is", "max_tokens": 12, "temperature": 0}
    curl = [
        "curl",
        "-sf",
        "--noproxy",
        "*",
        "--retry",
        120,
        "--retry-delay",
        1,
        "--retry-all-errors",
    ]
    url = f"http://{address}/v1/completions"
    answer = output_of(*curl, "-H", f"Authorization: Bearer {KEY}", "-d", json.dumps(body), url)
    return str(json.loads(answer)["choices"][0]["text"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="with a tokenizer")
    parser.add_argument("--baton", type=Path, default=BUILD / "baton")
    options = parser.parse_args()
    leave_the_host_network()
    baton = Baton(options.baton.resolve(), BATON_API_KEY=KEY)
    write_ssh_files(baton.folder)
    hidden = {options.model.resolve().parent, baton.program}
    for line in output_of("ldd", baton.program).splitlines():
        if "libggml" in line or "libfmt" in line:
            hidden.add(Path(line.split()[2]).resolve())
    nodes = [
        {"addr": f"{SUBNET}.{i + 1}:9100", "ssh": NAMES[i], "threads": 1, **share}
        for i, share in enumerate(even_split(baton.layer_count(options.model), len(NAMES)))
    ]
    cluster = baton.cluster(options.model, nodes)
    with ExitStack() as stack:
        hosts = [
            stack.enter_context(ssh_host(baton.folder, i + 1, hidden if i else set()))
            for i in range(len(NAMES))
        ]

        def command(name: str, *more: str) -> list[str]:
            print("$ baton", name, *more, flush=True)
            return [*map(str, [*hosts[0], baton.program, name, cluster]), *more]

        before = [programs_on(host) for host in hosts]
        try:
            subprocess.run(command("up"), env=baton.env, check=True)
            address = f"{SUBNET}.1:8080"
            with subprocess.Popen(command("serve", "--listen", address), env=baton.env) as server:
                try:
                    print("reply:", reply_from(address), flush=True)
                finally:
                    server.terminate()
        finally:
            subprocess.run(command("down"), env=baton.env, check=True)
        time.sleep(0.5)  # for sshd's own children
        after = [programs_on(host) for host in hosts]
    print("running afterwards:", after)
    raise SystemExit(0 if after == before else 1)


if __name__ == "__main__":
    main()
