"""A stand-in for a container engine. It records its orders, and runs what is exec'd under bubblewrap.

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

from tests.support.waiting import program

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
        self._bwrap = program("bwrap")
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
            self.running.setdefault(name, [])
        elif verb == "exec":
            return self._exec(name, words, env, out)
        else:
            self._kill(name)
            if verb == "rm":
                del self.containers[name]
        return 0

    def _exec(self, name, words, env, out):
        line = [self._bwrap, "--unshare-all", "--die-with-parent", "--proc", "/proc", "--dev", "/dev"]
        line += [word for path in ("/usr", "/bin", "/lib", "/lib64") for word in ("--ro-bind-try", path, path)]
        inside = {"PATH": "/usr/bin:/bin"}
        for option, _, value in (word.partition("=") for word in [*self.containers[name], *words[: words.index(name)]]):
            if option == "--workdir":
                line += ["--chdir", value]
            elif option == "--env":
                variable, given, text = value.partition("=")
                inside[variable] = text if given else env[variable]
            elif option == "--mount":
                mount = dict(field.partition("=")[::2] for field in next(csv.reader([value])))
                how = ["--ro-bind" if "readonly" in mount else "--bind", mount.get("source")]
                line += [*(["--tmpfs"] if mount["type"] == "tmpfs" else how), mount["target"]]
        started = self.running[name]
        command = [*line, *words[words.index(name) + 1 :]]
        process = subprocess.Popen(command, env=inside, stdin=subprocess.DEVNULL, stdout=out, stderr=out)
        started.append(process)
        return process.wait() % 256

    def _kill(self, name):
        for process in self.running.pop(name, []):
            process.kill()
            process.wait()
