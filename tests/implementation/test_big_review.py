"""An implementation's reviewer and its final verification see the whole change, or say so."""

from tests.panel import report_of
from tests.shop import MEND, NO_FINDINGS, blocking, ending, receipt_of

SPOT = f"if grep -q 'BACK_DOOR'; then {blocking('A back door')}; else {NO_FINDINGS}; fi"
BIG = "seq 100000 111000 > a.txt; seq 200000 211000 > b.txt"


def test_a_lock_file_hides_nothing_from_the_reviewer(shop):
    work = f"{MEND}; seq 100000 150000 > Cargo.lock; echo '# BACK_DOOR' >> calc.sh"

    done = shop.implement("--review", "always", "--max-fixes", "0", implement=work, review=SPOT)

    assert ending(done) == (1, "failed")
    [review] = receipt_of(done)["stages"][0]["reviews"]
    assert review["coverage"] == {
        "examined": ["calc.sh"],
        "excluded": [{"path": "Cargo.lock", "reason": "a lock file"}],
        "unexamined": [],
    }
    prompt = shop.project.read(done.rows["s1-review-1"]["promptPath"])
    assert "passes now, and failed before the change" in prompt


def test_the_last_part_is_reviewed_too(shop):
    work = f"{MEND}; {BIG}; echo BACK_DOOR > z.txt"

    done = shop.implement("--max-fixes", "0", implement=work, review=SPOT)

    assert ending(done) == (1, "failed")
    assert [name for name in shop.calls if "review" in name] == [
        "s1-review-1-part-1",
        "s1-review-1-part-2",
    ]
    shop.assert_valid()


def test_an_unexamined_file_is_a_condition(shop):
    done = shop.implement("--max-parts", "1", implement=f"{MEND}; {BIG}")
    verified = shop.close("final-verification", "--workers", "ed", "--max-parts", "1")

    assert ending(done) == ending(verified) == (0, "conditional")
    [condition] = receipt_of(done)["conditions"]
    assert "1 changed file was not examined: b.txt" in condition
    assert len(report_of(verified)["finalVerification"]["conditions"]) == 2
    prompt = shop.project.read(verified.rows["ed-worker"]["promptPath"])
    assert ("Make add add." in prompt, "+++ b/calc.sh" in prompt) == (True, True)
    assert ending(shop.close("final-verification", "--workers", "ed")) == (0, "passed")
