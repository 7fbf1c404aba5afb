"""Images for a guest that has no registry. Each is the same small Debian under another name."""

import shlex


class Images:
    def __init__(self, guest):
        self.guest = guest

    def add(self, engine, name, user="root", *instructions):
        """Make `name` known to a user's engine, as `FROM` the base and these further lines of a Dockerfile."""
        self.guest.sh(f"{engine} inspect --type image base || {engine} import /srv/base.tar base", user)
        if not instructions:
            self.guest.sh(f"{engine} tag base {name}", user)
            return
        context = "/srv/wheels" if any(line.startswith("COPY") for line in instructions) else "$(mktemp -d)"
        dockerfile = shlex.quote("\n".join(["FROM base", *instructions]))
        self.guest.sh(f"echo {dockerfile} | {engine} build -q -t {name} -f - {context}", user)
