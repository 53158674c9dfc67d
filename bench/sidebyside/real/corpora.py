"""Real text from two of Debian's packages, and embeddings of it."""

import gzip
import re
import subprocess
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..trial import Trial
from .data import scale_of

Matrix = NDArray[np.float32]


def _unpacked(trial: Trial, package: str) -> Path:
    """Downloads a package without installing it, and returns its `usr/share`."""
    folder = trial.folder / package
    folder.mkdir()
    subprocess.run(["apt-get", "download", package], cwd=folder, check=True, capture_output=True)
    subprocess.run(["dpkg-deb", "--extract", *folder.glob("*.deb"), folder], check=True)
    return folder / "usr" / "share"


def _scaled(trial: Trial, texts: list[str]) -> list[str]:
    return texts[: int(len(texts) * scale_of(trial))]


def paragraphs(trial: Trial) -> list[str]:
    """Returns the 250,000 paragraphs of the Collaborative International Dictionary of English."""
    text = gzip.decompress((_unpacked(trial, "dict-gcide") / "dictd" / "gcide.dict.dz").read_bytes()).decode("latin-1")
    return _scaled(trial, [" ".join(part.split()) for part in re.split(r"\n\s*\n", text) if part.strip()])


def glosses(trial: Trial) -> list[str]:
    """Returns WordNet's 117,000 definitions, each with its examples."""
    files = sorted((_unpacked(trial, "wordnet-base") / "wordnet").glob("data.*"))
    lines = (line for path in files for line in path.read_text().splitlines() if not line.startswith(" "))
    return _scaled(trial, [line.partition("|")[2].strip() for line in lines])


def embeddings(texts: list[str]) -> Matrix:
    """Returns a unit vector of 256 floats for each text, from the model inside the package `wordllama`."""
    import wordllama

    model = wordllama.WordLlama.load(cache_dir=Path(wordllama.__file__).parent, disable_download=True)
    return np.asarray(model.embed(texts, norm=True), np.float32)
