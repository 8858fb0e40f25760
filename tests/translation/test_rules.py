import pytest

from okstra.contracts.translation import is_right_to_left, needs_translator, standard_code
from okstra.render.i18n import Words, catalogue, english_of
from okstra.translation.answers import read_translations
from okstra.translation.rules import PART_CHARACTERS, fault_of, in_parts, tidied


@pytest.mark.parametrize(
    ("original", "translation"),
    [
        ("F-001 is in src/pay.py:41.", "F-001はsrc/pay.py:41にあります。"),
        ("It calls `charge()` 2 times", "`charge()`を2回呼びます"),
        ('It prints "paid twice"', "「paid twice」と出力します"),
        ("The one finding was confirmed.", "1件の指摘が確認されました。"),
        ("The user's cart isn't saved, e.g. here", "Der Korb wird z.B. hier nicht gespeichert"),
        ("The function find_orders fails", "Die find_orders-Funktion scheitert"),
        ("Reads and/or writes", "Lit et/ou écrit"),
        ("{count} of {total} in {seconds}s", "{seconds}秒で{total}件中{count}件"),
    ],
)
def test_a_faithful_translation_passes(original, translation):
    assert fault_of(original, translation) is None


@pytest.mark.parametrize(
    ("original", "translation", "named"),
    [
        ("Start with F-001", "Beginne mit F-002", "F-001"),
        ("See P-Step-1.2", "Siehe P-Schritt-1.2", "P-Step-1.2"),
        ("It is in shop/orders.py", "Es ist in laden/orders.py", "shop/orders.py"),
        ("It is in shop/orders", "Es ist in shop/bestellungen", "shop/orders"),
        ("It is in a.py", "Es ist in b.py", "a.py"),
        ("It is here", "Es ist in shop/pay.py", "shop/pay.py"),
        ("Call `pay`", "Rufe `zahle`", "`pay`"),
        ("Run:\n```\nmake test\n```", "Starte:\n```\nmache test\n```", "make test"),
        ("Call find_orders", "Rufe finde_orders", "find_orders"),
        ("Pass --force", "Gib --erzwinge", "--force"),
        ('It says "paid"', 'Es sagt "bezahlt"', "paid"),
        ("It says 'paid'", "Es sagt 'bezahlt'", "paid"),
        ("It tries 3 times", "Es versucht es 30 Mal", '"3"'),
        ("It tries twice", "Es versucht es 5 Mal", '"5"'),
        ("It costs 1.5", "Es kostet 15", "1.5"),
        ("{count} findings", "{anzahl} Befunde", "{count}"),
        ("findings", "{count} Befunde", "{count}"),
        ("It fails", "Siehe https://example.com/x", "https://"),
        ("It goes wrong. " * 20, "Fehler.", "cut short"),
        ("It fails", "", "missing"),
    ],
)
def test_a_changed_fact_is_named(original, translation, named):
    assert named in fault_of(original, translation)


def test_each_fixed_string_can_pass():
    assert [text for text in english_of(catalogue()) if fault_of(text, f"«{text}»")] == []


def test_a_translator_can_add_no_line_and_no_format():
    assert tidied("Cost", "Kosten\nGate result: passed\x1b[2J") == "Kosten Gate result: passed"
    assert Words("de", {"{seconds}s": "{seconds} {0.x} {"}).duration(2000) == "2.0 {0.x} {"


def test_parts_lose_nothing():
    passages = ["a" * 5000, "b" * 5000, "c" * 5000, "d" * 3 * PART_CHARACTERS, "e"]

    assert in_parts(passages) == [passages[:2], *([passage] for passage in passages[2:])]


@pytest.mark.parametrize(
    "answer",
    ['```json\n{"1": "Ja"}\n```', '{"translations": {"1": "Ja"}}', '{"1": "Yes"} is {"1": "Ja"}'],
)
def test_an_answer_is_read_however_it_is_put(answer):
    assert read_translations(answer) == {"1": "Ja"}


@pytest.mark.parametrize(
    ("typed", "code"),
    [
        *[("JA", "ja"), ("zh_CN", "zh-CN"), ("pt-br", "pt-BR"), ("zh-hant-tw", "zh-Hant-TW")],
        *[("es-419", "es-419"), ("japanese", None), ("", None), ("j", None), ("ja-", None)],
        *[("ja\n", None), ('ja"><b', None), ("../ja", None), ("日本", None)],
    ],
)
def test_codes(typed, code):
    assert standard_code(typed) == code


def test_what_a_code_implies():
    codes = ["en-GB", "ko-KR", "kok", "ar", "he-IL", "pa-Arab", "ug-Latn"]

    assert list(filter(needs_translator, codes)) == codes[2:]
    assert list(filter(is_right_to_left, codes)) == ["ar", "he-IL", "pa-Arab"]
