"""A program that moves money between three tables until it is killed. It prints the id of each committed transfer."""

import itertools
import random
import sys

import fragmenta

BANKS = ["north", "south", "west"]
ACCOUNTS = 8


def transfer(tx, chance, transfer_id):
    """Takes money from one bank, and gives it to the other two. Each balance is read first, and then overwritten."""
    gains = [chance.randint(1, 50), chance.randint(1, 50)]
    entries = []
    for bank, cents in zip(chance.sample(BANKS, 3), [-sum(gains), *gains], strict=True):
        account, table = chance.randrange(ACCOUNTS), tx.table(bank)
        (row,) = table.scan("cents", "account = ?", params=[account]).to_pylist()
        balance = row["cents"] + cents
        if chance.random() < 0.5:
            table.upsert([{"account": account, "cents": balance}])
        else:
            tx.sql(f"UPDATE {bank} SET cents = ? WHERE account = ?", [balance, account])
        entries.append({"transfer": transfer_id, "bank": bank, "account": account, "cents": cents})
    tx.table("journal").append(entries)


def main(address, seed):
    db, chance = fragmenta.connect(address), random.Random(seed)
    for number in itertools.count():
        try:
            with db.transaction(chance.choice(["snapshot", "serializable"])) as tx:
                transfer(tx, chance, f"{seed}-{number}")
        except fragmenta.ConflictError:
            continue
        sys.stdout.write(f"{seed}-{number}\n")
        sys.stdout.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
