"""A stand-in for a container engine. It records its orders, and makes containers with bubblewrap.

As with a real engine, the commands are not the client's descendants: only an order stops them.
"""

import csv
import json
import os
import socket
import socketserver
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.support.waiting import program

_PATH = {"PATH": "/usr/bin:/bin"}
_CLIENT = """#!{python} -IS
import json, os, socket, sys
with socket.socket(socket.AF_UNIX) as engine:
    engine.connect({address!r})
    socket.send_fds(engine, [json.dumps([sys.argv[1:], dict(os.environ)]).encode()], [1, 2])
    sys.exit(int(engine.recv(16)))
"""


class Engine:
    def __init__(self, folder, name="docker"):
        self.orders, self.containers, self.running, self.complaint = [], {}, {}, None
        self._bwrap, self._nsenter = program("bwrap"), program("nsenter")
        self._parent = ThreadPoolExecutor(1)  # a sandbox dies with the thread that started it
        self.program, address = folder / name, str(folder / "s")
        self.program.write_text(_CLIENT.format(python=sys.executable, address=address))
        self.program.chmod(0o755)
        self._server = socketserver.ThreadingUnixStreamServer(address, self._handle)
        self._server.daemon_threads = True
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def backend(self, **settings):
        return {"kind": "docker", "engine": str(self.program), **settings}

    def given(self, verb):
        return [words[1:] for words in self.orders if words[0] == verb]

    def close(self):
        self._server.shutdown()
        self._server.server_close()
        for name in list(self.running):
            self._kill(name)
        self._parent.shutdown()

    def _handle(self, client, *_):
        message, (out, err), _, _ = socket.recv_fds(client, 1 << 20, 2)
        words, env = json.loads(message)
        self.orders.append(words)
        try:
            status = self._obey(words[0], words[1:], env, out)
        except LookupError as error:
            os.write(err, f"Error: {error.args[0]}\n".encode())
            status = 1
        os.close(out)
        os.close(err)
        try:
            client.sendall(str(status).encode())
        except OSError:
            return

    def _obey(self, verb, words, env, out):
        name = next(word for word in words if not word.startswith("--"))
        if self.complaint:
            raise LookupError(self.complaint)
        if verb == "create":
            self.containers[name] = words
        elif name not in self.containers:
            raise LookupError(f"No such container: {name}")
        elif verb == "start":
            self.running[name] = self.running.get(name) or self._start(self.containers[name])
        elif verb == "exec":
            return self._exec(name, words, env, out)
        else:
            self._kill(name)
            if verb == "rm":
                del self.containers[name]
        return 0

    def _start(self, words):
        """The sandbox, and its first process."""
        line = [self._bwrap, "--unshare-all", "--die-with-parent", "--as-pid-1", "--proc", "/proc"]
        line += ["--dev-bind", "/dev", "/dev"]
        line += [word for path in ("/usr", "/bin", "/lib", "/lib64") for word in ("--ro-bind-try", path, path)]
        for option, _, value in (word.partition("=") for word in words):
            if option == "--workdir":
                line += ["--chdir", value]
            elif option == "--mount":
                mount = dict(field.partition("=")[::2] for field in next(csv.reader([value])))
                how = ["--ro-bind" if "readonly" in mount else "--bind", mount.get("source")]
                line += [*(["--tmpfs"] if mount["type"] == "tmpfs" else how), mount["target"]]
        line += ["/bin/sh", "-c", f"echo; {words[-1]}"]
        sandbox = self._parent.submit(subprocess.Popen, line, env=_PATH, stdout=subprocess.PIPE).result()
        with sandbox.stdout as started:
            started.readline()
        return sandbox, psutil.Process(sandbox.pid).children()[0]

    def _exec(self, name, words, env, out):
        if name not in self.running:
            raise LookupError(f"Container {name} is not running")
        inside = dict(_PATH)
        for option, _, value in (word.partition("=") for word in [*self.containers[name], *words[: words.index(name)]]):
            if option == "--env":
                variable, given, text = value.partition("=")
                inside[variable] = text if given else env[variable]
        enter = [self._nsenter, f"--target={self.running[name][1].pid}", "--preserve-credentials"]
        command = [*enter, *(f"-{each}" for each in "Umpnrw"), "setsid", *words[words.index(name) + 1 :]]
        return subprocess.call(command, env=inside, stdin=subprocess.DEVNULL, stdout=out, stderr=out) % 256

    def _kill(self, name):
        if started := self.running.pop(name, None):
            started[1].kill()
            started[0].wait()
