"""PyPaimon's calls for global indexes, reads and searches, on a Fragmenta database.

>>> catalog = CatalogFactory.create({"warehouse": "a/folder"})
>>> catalog.get_table("db.my_table").create_global_index("name")
"""

from .._sql import Predicate
from .catalog import Catalog, CatalogFactory, SchemaChange
from .predicate import PredicateBuilder
from .search import ScoredGlobalIndexResult
from .table import Table

__all__ = [
    "Catalog",
    "CatalogFactory",
    "Predicate",
    "PredicateBuilder",
    "SchemaChange",
    "ScoredGlobalIndexResult",
    "Table",
]
