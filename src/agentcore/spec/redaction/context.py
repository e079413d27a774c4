"""What the words around a number say about it. Ten digits are a phone after "call" and an id after "order"."""

import re
from typing import NamedTuple

_REACH_CHARACTERS = 72
_REACH_WORDS = 9


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_CUE_WORDS = {
    "card": _words(
        "card cards cc ccn pan visa mastercard amex maestro jcb diners unionpay debit creditcard cardnumber "
        "karte kreditkarte kartennummer carte tarjeta carta cartão"
    ),
    "ssn": _words("ssn ssns ss social itin tin taxpayer"),
    "iban": _words("iban"),
    "phone": _words(
        "phone phones telephone phonenumber tel ph mob mobile cell cellphone landline fax call calls called calling "
        "callback ring dial dialed dialled text texts texted sms whatsapp voicemail reach reached reachable contact "
        "answer answering messages hotline desk msisdn "
        "telefon telefonnummer handy téléphone tél portable teléfono telefono telefone móvil celular cellulare"
    ),
}
_KIND_OF_CUE = {word: kind for kind, words in _CUE_WORDS.items() for word in words}
_CUES_AFTER = re.compile(
    r"[ (-]{1,2}(?i:office|mobile|cell|fax|home|work)\b(?! [a-z])|\W{1,2}is my (?:cell|mobile|phone)"
)
_REFERENCE_WORDS = _words(
    "order orders ord purchase inv invoice invoices bill receipt tracking shipment parcel package delivery "
    "consignment awb waybill fedex ups usps dhl ref reference id ids ticket case claim policy booking reservation "
    "confirmation transaction txn account acct customer member membership subscription contract quote serial sn imei "
    "iccid sku upc ean gtin isbn barcode part item model product batch lot po rma return code error version build "
    "release timestamp epoch trace request job session license licence key voucher coupon zip routing amount total "
    "balance cost costs price paid charged count size"
)
_LINKING_VERBS = _words("is was are s")
_NUMBER_WORDS = _words("number numbers no nr num")
_OWNERS = _words("my his her new")
_FILLERS = _LINKING_VERBS | _NUMBER_WORDS | _words("of and or")
_TOPIC_WORDS = _words("about regarding re because says shows than")  # "I called about 4820193"
_PREPOSITIONS = _words("for on with to")
_WORD = re.compile(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])")
_PREVIOUS_NUMBER = re.compile(r"[0-9](?:[ .-]?[0-9])*+(?=[\s,;:&]+(?:and |or )?#?\Z)")
# A placeholder is no cue, or each find would lead to the next. The reach may cut one in half.
_THROUGH_PLACEHOLDER = re.compile(r"\A(?:.*_)?[A-Z]+\]", re.DOTALL)
_THROUGH_SENTENCE_END = re.compile(r".*[a-z]{4}[.!?]\s", re.DOTALL)


class Context(NamedTuple):
    cues: frozenset[str]
    """The kinds that nearby words name."""
    is_reference: bool
    """The words just before call it an order, an invoice, a serial number or the like."""


def read_context(text: str, start: int, end: int, label: str) -> Context:
    """Read the words around `text[start:end]`. `label` is the key that the text stands under."""
    before = text[start - _REACH_CHARACTERS : start] if start > _REACH_CHARACTERS else f"{label[-40:]} {text[:start]}"
    before = _THROUGH_PLACEHOLDER.sub("", before)
    words = _nearest_words(before)
    cues = {_KIND_OF_CUE[word] for word in words if word in _KIND_OF_CUE}
    if "social security" in before.lower():
        cues.add("ssn")
    if words and words[0] in _TOPIC_WORDS:
        cues.discard("phone")
    if earlier_sentences := _THROUGH_SENTENCE_END.match(before):
        words = _nearest_words(before[earlier_sentences.end() :])
    if _CUES_AFTER.match(text, end) or (_NUMBER_WORDS.intersection(words[:3]) and _OWNERS.intersection(words[:4])):
        cues.add("phone")
    is_reference = _names_a_reference(words) and not _follows_another_kind_of_number(before, text[start:end])
    return Context(frozenset(cues), is_reference)


def _follows_another_kind_of_number(before: str, number: str) -> bool:
    """In "order 12, 415-555-2671" the word belongs to the 12. In a list of like numbers it belongs to all."""
    previous = _PREVIOUS_NUMBER.search(before)
    return previous is not None and len(previous[0]) != len(number)


def _nearest_words(text: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(text)[: -_REACH_WORDS - 1 : -1]]


def _names_a_reference(words: list[str]) -> bool:
    for distance, word in enumerate(words):
        if word in _REFERENCE_WORDS:
            # In "the phone on my account is ...", the subject is the phone.
            earlier = words[distance + 1 : distance + 6]
            return not (
                not _LINKING_VERBS.isdisjoint(words[:distance])
                and not _PREPOSITIONS.isdisjoint(earlier[:2])
                and any(other in _KIND_OF_CUE for other in earlier)
            )
        if word not in _FILLERS:
            break
    return False
