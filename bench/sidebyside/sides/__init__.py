"""Fragmenta and each peer, behind one interface. Only those that a run uses are imported."""

import math
from pathlib import Path

from .side import Indexer, Side, Versioned

__all__ = ["PEERS", "Indexer", "Side", "Versioned", "every", "versioned"]

PEERS = ["lance", "tantivy", "faiss", "duckdb", "datafusion"]


def versioned(folder: Path, peers: list[str]) -> list[Versioned]:
    """Returns Fragmenta, and then the peers that keep tables of fragments."""
    from .ours import Ours

    found: list[Versioned] = [Ours(folder / "ours")]
    if "lance" in peers:
        from .lance import Lance

        found.append(Lance(folder / "lance"))
    return found


def every(folder: Path, peers: list[str], rows: int) -> list[Side]:
    """Returns Fragmenta, and then every peer, set up for a table of the given size."""
    found: list[Side] = [*versioned(folder, peers)]
    if "lance" in peers:
        from .lance import LanceWithLists

        found.append(LanceWithLists(folder / "lance-lists", math.isqrt(rows)))
    if "tantivy" in peers:
        from .tantivy import Tantivy

        found.append(Tantivy(folder / "tantivy"))
    if "duckdb" in peers:
        from .duckdb import DuckDB

        found.append(DuckDB(folder / "duckdb"))
    return found
