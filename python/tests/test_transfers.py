"""Processes move money between three tables while they are being killed, and a reader never sees another total."""

import collections
import random
import signal
import subprocess
import sys

import pytest
import teller
from teller import ACCOUNTS, BANKS
from waiting import wait_until

import fragmenta

OPENING_CENTS = 1000
TOTAL = OPENING_CENTS * ACCOUNTS * len(BANKS)
TELLERS, KILLS = 3, 5
SUM = f"SELECT sum(cents) AS cents FROM ({' UNION ALL '.join(f'SELECT cents FROM {bank}' for bank in BANKS)})"


def check_total(db):
    assert db.sql(SUM).to_pylist() == [{"cents": TOTAL}]
    with db.transaction(read_only=True) as tx:
        assert sum(row["cents"] for bank in BANKS for row in tx.table(bank).scan().to_pylist()) == TOTAL


@pytest.mark.parametrize("store", ["folder", "s3"])
def test_the_total_holds_while_writers_are_killed(store, request, tmp_path):
    address = request.getfixturevalue("s3") if store == "s3" else tmp_path / "db"
    db, chance = fragmenta.connect(address), random.Random(1)
    for bank in BANKS:
        db.create_table(bank, {"account": range(ACCOUNTS), "cents": [OPENING_CENTS] * ACCOUNTS}, primary_key="account")
    db.sql("CREATE TABLE journal (transfer TEXT, bank TEXT, account BIGINT, cents BIGINT)")
    started, killed = [], []

    def start():
        seed = str(len(started))
        with open(tmp_path / f"{seed}.out", "w") as output:
            started.append(subprocess.Popen([sys.executable, teller.__file__, address, seed], stdout=output))

    def acknowledged(seed):
        return (tmp_path / f"{seed}.out").read_text().split()

    def committers():
        """Checks the total, and returns the running processes that have committed a transfer."""
        check_total(db)
        assert all(process.poll() is None for process in started if process not in killed)
        return [process for seed, process in enumerate(started) if process not in killed and acknowledged(seed)]

    try:
        for _ in range(TELLERS):
            start()
        while len(killed) < KILLS:
            wait_until(committers, seconds=300)
            # The reads take a varying time, so each kill lands on another step of a transaction.
            killed.append(chance.choice(committers()))
            killed[-1].kill()
            if len(started) < KILLS:
                start()
    finally:
        for process in started:
            process.kill()
    assert [process.wait() for process in started] == [-signal.SIGKILL] * KILLS

    db = fragmenta.connect(address)
    # A commit that a killed process had already sent may still arrive, so all tables are read in one transaction.
    with db.transaction(read_only=True) as tx:
        journal = tx.table("journal").scan().to_pylist()
        balances = {(bank, row["account"]): row["cents"] for bank in BANKS for row in tx.table(bank).scan().to_pylist()}
    entries = collections.Counter(entry["transfer"] for entry in journal)
    assert set(entries.values()) == {len(BANKS)}
    assert {transfer for seed in range(KILLS) for transfer in acknowledged(seed)} <= entries.keys()
    for entry in journal:
        balances[entry["bank"], entry["account"]] -= entry["cents"]
    assert list(balances.values()) == [OPENING_CENTS] * ACCOUNTS * len(BANKS)

    # The dead writers block nobody, and left no damage.
    db.sql(f"BEGIN; {'; '.join(f'UPDATE {bank} SET cents = 0' for bank in BANKS)}; COMMIT")
    assert db.verify() == []
