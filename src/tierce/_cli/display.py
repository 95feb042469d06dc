"""Results as plain text for the terminal."""

from typing import Any


def budget_text(report: dict[str, Any]) -> str:
    column = report["unit"]["column"]
    unit = f"all rows with the same {column}" if column else "one row"
    lines = [f"Table {report['table']}, protected against adding or removing {unit}."]
    lines += [f"  {key:<10} {_cost(report[key])}" for key in ("cap", "spent", "remaining")]
    if report["charges"]:
        lines.append("Charges:")
    lines += [
        f"  {charge['time']}  {charge['id']}  {charge['job']}  {_cost(charge)}"
        for charge in report["charges"]
    ]
    return "\n".join(lines)


def _cost(cost: dict[str, Any]) -> str:
    return ", ".join(f"{key} {cost[key]:.6g}" for key in ("rho", "epsilon", "delta") if key in cost)
