from email.message import EmailMessage
from email.utils import formatdate, make_msgid, parseaddr

ANN, BOB, BOT = "ann@example.org", "bob@example.net", "bot@swarm.example"
SERVER = "mx.swarm.example"


def verdict(domain, result="pass"):
    return f"{SERVER}; dkim={result} header.d={domain}; dmarc={result} (p=NONE) header.from={domain}"


def letter(text, to=BOT, sender=f"Ann Lee <{ANN}>", subject="Plans", answers=None, results=None, **headers):
    """A mail as it lies in the inbox. `answers` is the one that it replies to."""
    mail = EmailMessage()
    for each in [verdict(parseaddr(sender)[1].partition("@")[2])] if results is None else results:
        mail["Authentication-Results"] = each
    fields = {"From": sender, "To": to, "Subject": subject, "Date": formatdate()}
    fields["Message-ID"] = make_msgid(domain="example.org")
    if answers:
        fields["Subject"] = "Re: " + answers["Subject"].removeprefix("Re: ")
        mail.set_raw("In-Reply-To", id := answers["Message-ID"].strip())
        mail.set_raw("References", "\n ".join([*answers.get("References", "").split(), id]))
    for name, value in (fields | {name.replace("_", "-"): value for name, value in headers.items()}).items():
        mail[name] = value
    mail.policy = mail.policy.clone(refold_source="none")
    mail.set_content(text)
    return mail


def text_of(mail):
    return mail.get_body(["plain"]).get_content().strip()


def quoting(mail):
    return "\n\nOn Tue, 3 Mar 2026 at 10:02, <bot@swarm.example> wrote:\n> " + text_of(mail).replace("\n", "\n> ")
