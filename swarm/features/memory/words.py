"""Text as the index sees it. Messages and queries both pass through `spaced`, so that they agree."""

import re
import unicodedata

MAX_QUERY_CHARS = 1000
MAX_TERMS = 32

# Thai, Lao, Tibetan, Myanmar, Khmer, kana, Han and Hangul. Each character is a word, and a query a phrase of them.
UNSPACED = (
    "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
)
_SINGLE = f"([{UNSPACED}])"
_EMOJI = "[\u2600-\u27bf\u2b00-\u2bff\U0001f000-\U0001faff]"
# What writers may leave out: soft hyphens, the dot of a folded İ, Hebrew and Arabic vowel points, variation selectors.
_OPTIONAL = "[\u00ad\u0307\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u0652\ufe00-\ufe0f]"
# Normalising sorts a run of combining marks in quadratic time, so it goes by pieces that end after a letter's marks.
_PIECE = r"(?s).{1,200}[\W\u1160-\u11ff\uff9e\uff9f]{0,50}"


def normalized(text: str) -> str:
    return re.sub(_PIECE, lambda piece: unicodedata.normalize("NFKC", piece[0]), text)


def folded(text: str) -> str:
    """Without case and accents, to look a word up in a list."""
    return normalized(re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold())))


def spaced(text: str) -> str:
    """Fold case and width, and put spaces where a script has none."""
    if text.isascii():
        text = text.lower()
    else:
        text = re.sub(_OPTIONAL, "", normalized(text).casefold())
        text = re.sub(_EMOJI, lambda found: f" u{ord(found[0]):x} ", " ".join(re.split(_SINGLE, text)))
    return text.replace("c++", "c plusplus").replace("c#", "c sharp")


def terms(query: str) -> list[str]:
    """The phrases that a message must hold to match the whole query."""
    phrases = (" ".join(spaced(word).split()) for word in query[:MAX_QUERY_CHARS].split())
    return [phrase for phrase in dict.fromkeys(phrases) if any(map(str.isalnum, phrase))][:MAX_TERMS]


def stems(text: str) -> set[str]:
    """Rough word stems, for comparing short texts without an index."""
    return {word.removesuffix("s")[:6] for word in re.findall(r"[^\W_]+", spaced(text))}
