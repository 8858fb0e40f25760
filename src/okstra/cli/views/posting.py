"""What a post to a pull request has done, in words."""

from okstra.contracts.pull_requests import Posting
from okstra.util.text import join_limited, one_line, pluralize


def posting_lines(posting: Posting, *, is_dry: bool = False) -> list[str]:
    pull = posting.pull_request
    verb = "Would post" if is_dry else "Posted"
    if not posting.inline and posting.summary == "unchanged":
        verb = "Nothing new to post of"
    groups = {
        pluralize(len(posting.inline), "new inline comment"): posting.inline,
        "posted before": posting.already_posted,
        "only in the summary": posting.in_summary,
    }
    return [
        f"{verb} {posting.review} to {pull.name}" + (f": {one_line(pull.url)}" if pull.url else ""),
        *(f"  {label}: {join_limited(ids, 20)}" for label, ids in groups.items() if ids),
        *(f"  fixed: {one_line(headline)}" for headline in posting.fixed[:20]),
        f"  summary: {posting.summary}",
    ]
