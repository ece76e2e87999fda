"""Reports, answers and interrupts between a bridge and the hub."""

from runbus.rules.link.reports import Prompt


def rows(api, table, agent):
    with api.hub.database() as db:
        return db.execute(f"SELECT * FROM {table} WHERE agent = ?", [agent.name]).fetchall()


def test_a_report_reaches_the_hub_and_counts_once(api, stand_in):
    ada = stand_in("ada")
    for _ in range(20):
        ada.report("same", prompt=Prompt("p", "Bash", "x" * 10**6))
    ada.use("model", 1, 2)
    ada.settle()
    assert len(rows(api, "report", ada)) == len(rows(api, "approval", ada)) == 1
