"""Findings on how evenly subgroups are served."""

from collections.abc import Iterator

from tierce._evaluation.tables import Figures
from tierce._evaluation.verdict.finding import WORST_FIRST, Finding, Status, graded
from tierce._evaluation.verdict.utility import ERROR
from tierce._evaluation.wording import counted, group_text, percent

SIZE_ERROR = 0.2, 0.5
WORST_COLUMN = 0.2
_NAMED = 3


def group_status(group: Figures) -> Status:
    return _worst_fault(group).status


def equity_findings(figures: Figures) -> Iterator[Finding]:
    equity = figures["equity"]
    if not equity or not equity["rows"]:
        yield Finding("note", "No subgroup could be judged. Name some with --subgroup.")
        return
    groups = equity["rows"]
    harmed = [group for group in groups if group["status"] != "good"]
    yield Finding(
        groups[0]["status"],
        f"Of {counted(len(groups), 'subgroup')}, {len(harmed) or 'none'} "
        f"{'are' if len(harmed) > 1 else 'is'} served clearly worse than the table as a whole.",
    )
    for group in harmed[:_NAMED]:
        status, fault = _worst_fault(group)
        name = f"{group_text(group['group'])} ({counted(group['real_rows'], 'row')})"
        yield Finding(status, f"{name} {fault}.")
    if not equity["named"]:
        yield Finding("note", "No subgroups were named, so columns with few values stand in.")


def _worst_fault(group: Figures) -> Finding:
    real, synthetic = percent(group["real_share"]), percent(group["synthetic_share"])
    resized = f"is {real} of the real table and {synthetic} of the synthetic one"
    overall, in_worst = group["extra_error"] or 0, group["worst_column_extra_error"] or 0
    faults = [
        Finding(
            graded(group["size_error"], *SIZE_ERROR),
            resized if group["synthetic_rows"] else "has vanished",
        ),
        Finding(
            graded(in_worst, WORST_COLUMN),
            f"has an extra {percent(in_worst)} of its rows misplaced in {group['worst_column']}",
        ),
        Finding(
            graded(overall, *ERROR),
            f"has an extra {percent(overall)} of its rows misplaced in the average table",
        ),
    ]
    return min(faults, key=lambda fault: WORST_FIRST.index(fault.status))
