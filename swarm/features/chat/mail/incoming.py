"""A mail as a chat message."""

from collections.abc import Iterator

import orjson

from swarm.config.mail import Mail
from swarm.core.text import Json, counted, excerpt
from swarm.features.chat import slash
from swarm.features.chat.mail import authentication, signatures, threads, trimming
from swarm.features.chat.mail.bodies import Body
from swarm.features.chat.mail.headers import Headers
from swarm.features.chat.platforms.base import Attachment, Incoming, Quote

_ENCRYPTED = "I cannot read encrypted mail. Please send it again without encryption."


def objection(mail: Headers, settings: Mail) -> str | None:
    """Why a mail gets no answer, whoever sent it."""
    if not mail.sender or mail.is_ambiguous:
        return "it has no plain sender, or one of its main headers twice"
    if mail.is_automatic or mail.sender in (settings.address, *settings.aliases):
        return "it is a bounce, an automatic mail, a list's or the bridge's own"
    # A mail to somebody else still passes DKIM when they send it on.
    if not any(_is_own(each, settings) for each in mail.addresses("to")):
        return f"its To does not name {settings.address} or one of the bridge's `aliases`"
    if settings.verify_sender:
        return authentication.objection(mail.all("authentication-results"), settings.trusted_server, mail.sender)
    return None


def id_of(mail: Headers) -> str:
    """It does not depend on the mail's UID. It covers the sender, so nobody can take the id of another's mail."""
    fields = [mail.id, mail.first("date"), mail.subject] + ([] if mail.id else mail.all("received"))
    return threads.digest(mail.sender, *fields)[:32]


def envelope_of(mail: Headers) -> Incoming:
    """Without its content, which is read only for those who are let in."""
    chat = f"{mail.sender}/{threads.thread_of(mail, id := id_of(mail))}"
    thread, request = threads.to_answer(mail), threads.request_answered(mail)
    return Incoming(id, chat, mail.sender, name=mail.name, thread=thread, request=request, untrusted="email")


def content_of(mail: Headers, body: Body, place: Json, settings: Mail, known: Json | None = None) -> Json:
    """The other fields of an `Incoming`. `place` says where the mail is in its folder, and `known` is its thread."""
    trimmed = trimming.trim(body.text, mail.subject, bool(mail.parent), mail.name)
    if trimmed.is_forward and not (trimmed.rest or body.forwards):  # so there is no telling where the forward starts
        trimmed = trimming.Trimmed("", body.text.strip(), True)
    text = trimmed.own
    command = slash.parse(text) or slash.parse_lookup(text)
    gist = signatures.first_line_alone(text, mail.name)
    if command:  # in free text, as for a skill, what looks like a footer may be meant
        text = gist if command.name in slash.HELP and command.name not in ("answer", "deny") else text
    elif trimming.topic(mail.subject) and not trimmed.is_forward and threads.has_new_subject(mail, known):
        text = f"Subject: {mail.subject}\n\n{text}".strip() if text or mail.parent else mail.subject
        gist = f"{gist}\n{mail.subject}"
    is_bare = slash.parse(text) or threads.request_answered(mail)  # a logo must not make a command a task
    files = [
        Attachment(file["name"], file["size"], orjson.dumps(place | file).decode(), file["media_type"])
        for file in body.files
        if not (is_bare and file["is_embedded"])
    ]
    others = [each for each in mail.addresses("to") + mail.addresses("cc") if not _is_own(each, settings)]
    quotes = list(_quotes(mail, body, trimmed, [each for each in others if each != mail.sender]))
    if body.is_encrypted:
        return {"unreadable": _ENCRYPTED}
    return {"text": text, "files": files, "quotes": quotes, "gist": gist if threads.request_answered(mail) else None}


def _quotes(mail: Headers, body: Body, trimmed: trimming.Trimmed, others: list[str]) -> Iterator[Quote]:
    """A conversation is given the history unless that is only its own last mail again."""
    if trimmed.is_forward and trimmed.rest:
        yield Quote("forward", f"Subject: {mail.subject}\n{trimmed.rest}", trimmed.author)
    elif trimmed.rest and not (mail.parent or trimming.is_answer(mail.subject)):
        yield Quote("forward", trimmed.rest, trimmed.author)
    elif mail.parent or trimming.is_answer(mail.subject):
        is_own = threads.answers_own(mail)
        if trimmed.rest and not threads.quotes_unchanged(mail, trimmed.rest):
            yield Quote("thread", f"Subject: {mail.subject}", own=is_own)
            yield Quote("history", trimmed.rest, trimmed.author, is_own)
        else:
            yield Quote("thread", f"Subject: {mail.subject}\n\n{trimming.body_of(trimmed.rest)}", own=is_own)
    for author, text in body.forwards:
        yield Quote("forward", text, author)
    if trimmed.signature:
        yield Quote("preview", f"A signature of {counted(trimmed.signature, 'line')}, which is left out here.")
    if others:
        yield Quote("preview", f"Also sent to {excerpt(', '.join(others), 500)}. They will not get your reply.")


def _is_own(address: str, settings: Mail) -> bool:
    """With or without a `+tag`."""
    name, _, domain = address.partition("@")
    return bool({settings.address, *settings.aliases} & {address, f"{name.partition('+')[0]}@{domain}"})
