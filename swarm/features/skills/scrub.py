"""Takes what looks like a secret out of text that will be kept and shown to other runs."""

import re

_VALUE = r"""(?![$<{\[])(?=[^\s"'`]{0,200}[\d!@#%^&*+])[^\s"'`]{6,}"""  # neither a placeholder nor a plain word
# Each pattern's first group stays.
_PATTERNS = (
    r"(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)",
    r"()\b(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|hf_|npm_|AIza)[\w-]{16,}",
    r"()\b(?:AKIA|ASIA)[0-9A-Z]{16}\b",
    r"()(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+",
    r"()(?<!\d)\d{8,12}:[\w-]{35}\b",
    r"(://[^\s:/@]{0,200}:)(?![$<{])[^\s/@]{1,200}(?=@)",
    rf"(?i)(\b(?:bearer|authorization: basic) +){_VALUE}",
    r"""((?:PASSWORD|SECRET|TOKEN|_KEY|[Pp]assword|secret|token|_key)=["']?)(?![$<{\[])[^\s"'`&]{6,}""",
    rf"""(?i)((?:password|passwd|secret|token|(?:api|access|secret)[_ -]?key)["']?(?: ?[:=]| is)? ?["'`]?)"""
    rf"""(?<=[ :="'`]){_VALUE}""",
)


def scrub(text: str) -> str:
    for pattern in _PATTERNS:
        text = re.sub(pattern, r"\1[secret]", text)
    return text
