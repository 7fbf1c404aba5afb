"""Turns of a scripted model that uses what was attached."""

import re

from tests.support.model import call


def attached_path(request, suffix):
    return re.search(rf"attachments/[\w.-]+{re.escape(suffix)}", request.raw.decode())[0]


def read_attached(request):
    return call("read_file", path=attached_path(request, ".txt"))


def send_back(request):
    return call("send_file", path=attached_path(request, ".pdf"))


def read_lease(request):
    return call("read_file", path=attached_path(request, ".pdf"))
