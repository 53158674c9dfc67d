"""Interleavings that show Adya's isolation anomalies in a database that allows them.

A step is a session's letter and a statement. A session begins its transaction just before its first step.
"""

from dataclasses import dataclass

SETUP = "CREATE TABLE stock (item TEXT PRIMARY KEY, units INT); INSERT INTO stock VALUES ('bolt', 4), ('nut', 7)"
EVERYTHING = "SELECT item, units FROM stock ORDER BY item"


@dataclass(frozen=True)
class Scenario:
    steps: list[tuple[str, str]]
    # The sessions that PostgreSQL aborts at both levels, and those that it aborts only at SERIALIZABLE.
    aborted: str = ""
    aborted_if_serializable: str = ""


def get(item):
    return f"SELECT units FROM stock WHERE item = '{item}'"


def put(item, units):
    return f"UPDATE stock SET units = {units} WHERE item = '{item}'"


def find(condition):
    return f"SELECT item FROM stock WHERE {condition} ORDER BY item"


def add(item, units):
    return f"INSERT INTO stock VALUES ('{item}', {units})"


SCENARIOS = {
    "G0, write cycle": Scenario(
        [
            ("a", put("bolt", 100)),
            ("b", put("bolt", 200)),
            ("a", put("nut", 100)),
            ("a", "COMMIT"),
            ("b", put("nut", 200)),
            ("b", "COMMIT"),
        ],
        aborted="b",
    ),
    "G1a, aborted read": Scenario(
        [("a", put("nut", 0)), ("b", get("nut")), ("a", "ROLLBACK"), ("b", get("nut")), ("b", "COMMIT")]
    ),
    "G1b, intermediate read": Scenario(
        [
            ("a", put("nut", 0)),
            ("b", get("nut")),
            ("a", put("nut", 8)),
            ("a", "COMMIT"),
            ("b", get("nut")),
            ("b", "COMMIT"),
        ]
    ),
    "G1c, circular information flow": Scenario(
        [
            ("a", put("bolt", 100)),
            ("b", put("nut", 200)),
            ("a", get("nut")),
            ("b", get("bolt")),
            ("a", "COMMIT"),
            ("b", "COMMIT"),
        ],
        aborted_if_serializable="b",
    ),
    "OTV, observed transaction vanishes": Scenario(
        [
            ("a", put("bolt", 100)),
            ("a", put("nut", 100)),
            ("b", put("bolt", 200)),
            ("a", "COMMIT"),
            ("c", get("bolt")),
            ("b", put("nut", 200)),
            ("c", get("nut")),
            ("b", "COMMIT"),
            ("c", EVERYTHING),
            ("c", "COMMIT"),
        ],
        aborted="b",
    ),
    "PMP, read predicate": Scenario(
        [
            ("a", find("units > 50")),
            ("b", add("washer", 60)),
            ("b", "COMMIT"),
            ("a", find("units >= 7")),
            ("a", "COMMIT"),
        ]
    ),
    "PMP, write predicate": Scenario(
        [
            ("a", "UPDATE stock SET units = units + 3"),
            ("b", "DELETE FROM stock WHERE units = 7"),
            ("a", "COMMIT"),
            ("b", find("units = 7")),
            ("b", "COMMIT"),
        ],
        aborted="b",
    ),
    "P4, lost update": Scenario(
        [
            ("a", get("bolt")),
            ("b", get("bolt")),
            ("a", put("bolt", 5)),
            ("b", put("bolt", 5)),
            ("a", "COMMIT"),
            ("b", "COMMIT"),
        ],
        aborted="b",
    ),
    "G-single, read skew": Scenario(
        [
            ("a", get("bolt")),
            ("b", EVERYTHING),
            ("b", put("bolt", 6)),
            ("b", put("nut", 5)),
            ("b", "COMMIT"),
            ("a", get("nut")),
            ("a", "COMMIT"),
        ]
    ),
    "G-single, read predicate": Scenario(
        [
            ("a", find("units < 5")),
            ("b", "UPDATE stock SET units = 9 WHERE units < 5"),
            ("b", "COMMIT"),
            ("a", find("units >= 5")),
            ("a", "COMMIT"),
        ]
    ),
    "G-single, write predicate": Scenario(
        [
            ("a", get("bolt")),
            ("b", put("bolt", 6)),
            ("b", put("nut", 5)),
            ("b", "COMMIT"),
            ("a", "DELETE FROM stock WHERE units = 7"),
            ("a", "COMMIT"),
        ],
        aborted="a",
    ),
    "G2-item, write skew": Scenario(
        [
            ("a", find("item IN ('bolt', 'nut') AND units > 0")),
            ("b", find("item IN ('bolt', 'nut') AND units > 0")),
            ("a", put("bolt", 0)),
            ("b", put("nut", 0)),
            ("a", "COMMIT"),
            ("b", "COMMIT"),
        ],
        aborted_if_serializable="b",
    ),
    "G2, write skew on a predicate": Scenario(
        [
            ("a", find("units > 50")),
            ("b", find("units > 50")),
            ("a", add("washer", 60)),
            ("b", add("screw", 70)),
            ("a", "COMMIT"),
            ("b", "COMMIT"),
        ],
        aborted_if_serializable="b",
    ),
    "G2, a cycle through a reader": Scenario(
        [
            ("a", "SELECT sum(units) FROM stock"),
            ("b", put("nut", "units + 10")),
            ("b", "COMMIT"),
            ("c", EVERYTHING),
            ("c", "COMMIT"),
            ("a", put("bolt", -1)),
            ("a", "COMMIT"),
        ],
        aborted_if_serializable="a",
    ),
}
