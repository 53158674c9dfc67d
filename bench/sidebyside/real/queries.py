"""TPC-H's queries, with random parameters from the ranges that its specification gives."""

import functools
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path
from random import Random

REGIONS = ["AFRICA", "AMERICA", "ASIA", "EUROPE", "MIDDLE EAST"]
# Two nations of each region, in the order of `REGIONS`.
NATIONS = ["KENYA", "MOROCCO", "BRAZIL", "CANADA", "INDIA", "JAPAN", "FRANCE", "GERMANY", "EGYPT", "JORDAN"]
SEGMENTS = ["AUTOMOBILE", "BUILDING", "FURNITURE", "MACHINERY", "HOUSEHOLD"]
MODES = ["REG AIR", "AIR", "RAIL", "SHIP", "TRUCK", "MAIL", "FOB"]
COLOURS = ["green", "forest", "almond", "azure", "coral", "ivory", "khaki", "lemon", "navy", "orchid"]
TYPES = [
    ["STANDARD", "SMALL", "MEDIUM", "LARGE", "ECONOMY", "PROMO"],
    ["ANODIZED", "BURNISHED", "PLATED", "POLISHED", "BRUSHED"],
    ["TIN", "NICKEL", "BRASS", "STEEL", "COPPER"],
]
CONTAINERS = [["SM", "LG", "MED", "JUMBO", "WRAP"], ["CASE", "BOX", "BAG", "JAR", "PKG", "PACK", "CAN", "DRUM"]]
REMARKS = [["special", "pending", "unusual", "express"], ["packages", "requests", "accounts", "deposits"]]

# The rows that the specification asks for. The templates leave this to the engine's syntax.
LIMITS = {2: 100, 3: 10, 10: 20, 18: 100, 21: 100}


@functools.cache
def templates() -> list[str]:
    """Returns the 22 templates, each as one statement."""
    command = ["cargo", "run", "--quiet", "--package", "fragmenta-tpch"]
    printed = subprocess.run(command, cwd=Path(__file__).parent, check=True, stdout=subprocess.PIPE, text=True).stdout
    texts = [text.replace(" day (3)", " day").replace("revenue:s", "revenue") for text in printed.split("\0")[:-1]]
    view, query, *_ = texts[14].split(";")
    texts[14] = re.sub(r"create view (.*?) as", r"with \1 as (", view, count=1) + ")" + query
    limits = (f" limit {LIMITS[number]}" if number in LIMITS else "" for number in range(1, 23))
    return [text.strip().removesuffix(";") + limit for text, limit in zip(texts, limits, strict=True)]


def parameters(random: Random, scale: float) -> list[Sequence[object]]:
    """Returns the parameters of each query."""
    pick, between = random.choice, random.randint

    def year() -> str:
        return f"{between(1993, 1997)}-01-01"

    def month(last_year: int) -> str:
        return f"{between(1993, last_year)}-{between(1, 10):02}-01"

    def brand() -> str:
        return f"Brand#{between(1, 5)}{between(1, 5)}"

    def words(choices: list[list[str]]) -> str:
        return " ".join(map(pick, choices))

    nation = random.randrange(len(NATIONS))
    return [
        [between(60, 120)],
        [between(1, 50), pick(TYPES[2]), pick(REGIONS)],
        [pick(SEGMENTS), f"1995-03-{between(1, 31):02}"],
        [month(1997)],
        [pick(REGIONS), year()],
        [year(), f"cast(0.0{between(2, 9)} as decimal(3, 2))", between(24, 25)],
        random.sample(NATIONS, 2),
        [NATIONS[nation], REGIONS[nation // 2], words(TYPES)],
        [pick(COLOURS)],
        [month(1994)],
        [pick(NATIONS), f"{0.0001 / scale:.10f}"],
        [*random.sample(MODES, 2), year()],
        [pick(choices) for choices in REMARKS],
        [month(1997)],
        [month(1997)],
        [brand(), words(TYPES[:2]), *random.sample(range(1, 51), 8)],
        [brand(), words(CONTAINERS)],
        [between(312, 315)],
        [brand(), brand(), brand(), between(1, 10), between(10, 20), between(20, 30)],
        [pick(COLOURS), year(), pick(NATIONS)],
        [pick(NATIONS)],
        random.sample(range(10, 35), 7),
    ]


def queries(seed: int, scale: float) -> list[str]:
    """Returns the 22 queries, with the parameters of a seed."""

    def filled(template: str, values: Sequence[object]) -> str:
        return re.sub(r":(\d+)", lambda found: str(values[int(found[1]) - 1]), template)

    return list(map(filled, templates(), parameters(Random(seed), scale)))
