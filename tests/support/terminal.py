"""A command on a real pseudo-terminal."""

import os
import pty
import select
import termios
from contextlib import suppress

from tests.support.waiting import eventually


class Terminal:
    def __init__(self, site, *words):
        self.keys, self.line = pty.openpty()
        self.screen, self.unread = "", ""
        self.process = site.spawn(*words, stdin=self.line, stdout=self.line, stderr=self.line)

    def type(self, text):
        os.write(self.keys, text.encode())

    def expect(self, words):
        def has_come():
            while select.select([self.keys], [], [], 0)[0]:
                more = os.read(self.keys, 65536).decode(errors="replace")
                self.screen, self.unread = self.screen + more, self.unread + more
            return words in self.unread

        with suppress(AssertionError):
            eventually(has_come)
        assert words in self.unread, self.screen
        self.unread = self.unread.partition(words)[2]

    def wait_until_hidden(self):
        eventually(lambda: not termios.tcgetattr(self.line)[3] & termios.ECHO)

    def enter(self, text, answer):
        self.expect("> ")
        self.type(f"{text}\n")
        self.expect(answer)

    def leave(self):
        self.expect("> ")
        self.type("\x04")
        self.expect("To go on: swarm chat")
        assert self.process.wait(60) == 0 and "Traceback" not in self.screen

    def close(self):
        os.close(self.keys)
        os.close(self.line)
