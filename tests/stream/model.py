"""A source whose rows keep changing seats, and what a sink that is keyed by seat must hold."""

SELECT = "SELECT * FROM {} WHERE v % 5 > 0 PARTITION BY seat"


class Seats:
    def __init__(self, generator):
        self.generator = generator
        self.rows = {}

    def change(self):
        """Makes one batch of changes, and returns each new row, or None, by its id."""
        pick = self.generator
        ids = pick.sample(range(300), pick.choice([2, 20, 200]))
        present = [i for i in ids if i in self.rows]
        kind = (
            pick.choice(["write", "write", "rotate", "revalue", "delete"]) if present else "write"
        )
        if kind == "write":
            # Some seats are shared by many rows, and some have names that are long.
            seats = [pick.randrange(pick.choice([4, 400])) for _ in ids]
            changes = {
                i: {"id": i, "seat": f"s{seat}" * (1 + seat % 3 * 9), "v": pick.randrange(1000)}
                for i, seat in zip(ids, seats, strict=True)
            }
        elif kind == "rotate":
            others = [self.rows[i]["seat"] for i in present[1:] + present[:1]]
            changes = {i: self.rows[i] | {"seat": s} for i, s in zip(present, others, strict=True)}
        elif kind == "revalue":
            changes = {i: self.rows[i] | {"v": pick.randrange(1000)} for i in present}
        else:
            changes = dict.fromkeys(present)
        self.rows = {i: row for i, row in (self.rows | changes).items() if row}
        return changes

    @staticmethod
    def write(db, table, changes):
        if any(changes.values()):
            rows = ", ".join(str(tuple(row.values())) for row in changes.values())
            db.sql(f"INSERT INTO {table} VALUES {rows}")
        else:
            db.sql(f"DELETE FROM {table} WHERE id IN {list(changes)}")


def check_sink(rows, seats):
    """Each seat is there once, with a row that has it now."""
    selected = {i: row for i, row in seats.rows.items() if row["v"] % 5 > 0}
    assert sorted(row["seat"] for row in rows) == sorted({row["seat"] for row in selected.values()})
    assert rows == [selected.get(row["id"]) for row in rows]
