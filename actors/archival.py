"""Archival, as the supervisor runs it: export, have nodes retain their spools, verify, and only then delete.

Each step is recorded before the next begins and is safe to repeat, so the same request resumes. Files
are written and hashed on a worker thread.
"""

import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, TypeVar

from ..rules.inventory import spool_digest
from ..rules.refusal import Refusal, quote
from ..rules.retention import Archive
from ..rules.wire import Retain, Shelf
from ..store import archives, bundles, export
from ..store.sql import Row, Session
from .base import Errands, Reply
from .controller import Controller
from .parcels import fetch_parcel

R = TypeVar("R")

_DIFFERENCES_SHOWN = 10


class Archival:
    def __init__(self, controller: Controller, record: Row, errands: Errands) -> None:
        self._controller, self._errands, self._record = controller, errands, record
        self._run: str = record["run"]
        self._output = Path(record["output"])

    async def run(self) -> Archive:
        if self._record["step"] in ("exporting", "retaining"):
            await self._export()
            spools = [await self._retain(launch) for launch in await self._work(self._launches)]
            await self._work(lambda _: self._record_spools(spools))
            await self._advance("deleting", self._record["manifest"])
        else:
            await self._work(lambda _: self._verify())
        while self._record["step"] != "done":
            self._record = await self._controller.write(lambda tx: archives.delete_some(tx, self._run))
        return archives.view(self._record)

    async def _export(self) -> None:
        if await self._work(lambda _: self._is_published()):
            return
        with bundles.staged(self._output, self._run) as staging:
            # The hash is recorded first, so that a folder which appears can always be told for ours.
            await self._advance("retaining", await self._work(lambda db: export.fill(db, self._run, staging)))
            await self._work(lambda _: bundles.publish(staging, self._output))

    def _is_published(self) -> bool:
        if not self._output.exists():
            return False
        self._check_manifest()
        bundles.forget_archive(self._output)
        self._verify()
        return True

    def _launches(self, db: Session) -> list[Row]:
        return archives.launches_of(db, self._run)

    async def _retain(self, launch: Row) -> dict[str, Any]:
        agent, about = launch["name"], {"agent": launch["name"], "node": launch["node"]}
        if launch["write_off"]:
            return {**about, "write_off": launch["write_off"]}
        retain = Retain(Shelf(launch["instance"], self._run, agent))
        try:
            with bundles.explained(self._output), tempfile.TemporaryFile(dir=self._output) as inventory:
                location = await self._errands.run(
                    fetch_parcel(self._controller, launch["node"], retain, inventory)
                )
                found = await self._work(lambda db: _compare(db, self._run, agent, inventory))
        except Refusal as refusal:
            cause = f"The spool of {agent} on {launch['node']} is not archived, so no row was deleted."
            remedy = f"Mend that and run this again, or give it up: `runbus agent write-off {agent} --spool`."
            raise Refusal(refusal.code, f"{cause} {refusal.message}", remedy) from None
        await self._controller.write(lambda tx: archives.shelve(tx, launch, location, found["sha256"]))
        return {**about, "location": location, **found}

    def _record_spools(self, spools: list[dict[str, Any]]) -> None:
        bundles.record_archive(self._output, {"run_id": self._run, "spools": spools})
        self._verify()

    def _verify(self) -> None:
        self._check_manifest()
        try:
            bundles.verify(self._output)
        except Refusal as refusal:
            again = "Or move it away, and run this again." if self._record["step"] == "retaining" else ""
            raise Refusal(refusal.code, refusal.message, again) from None

    def _check_manifest(self) -> None:
        manifest = self._output / bundles.MANIFEST
        if not manifest.is_file() or bundles.measure(manifest).sha256 != self._record["manifest"]:
            cause = f"{self._output} is not the export of {self._record['name']} that this hub wrote."
            before = self._record["step"] in ("exporting", "retaining")
            raise Refusal(
                "damaged", cause, "Move it away, and run this again." if before else "Put that one back."
            )

    async def _advance(self, step: Any, manifest: str) -> None:
        output = str(self._output)
        self._record = await self._controller.write(
            lambda tx: archives.advance(tx, self._run, step, output, manifest)
        )

    def _work(self, work: Callable[[Session], R]) -> Reply[R]:
        def explained(db: Session) -> R:
            with bundles.explained(self._output):
                return work(db)

        return self._errands.run(self._controller.read(explained))


def _compare(db: Session, run: str, agent: str, inventory: IO[bytes]) -> dict[str, Any]:
    """Hold the node's inventory against the rows that are about to go."""
    needed, allowed = archives.witnesses(db, run, agent)
    missing, differences, refusals, count = dict(needed), list[str](), dict[str, str](), 0

    def files() -> Iterator[tuple[str, str]]:
        nonlocal count
        for line in inventory:
            path, digest, witness = json.loads(line)
            count += 1
            missing.pop(witness, None)
            if path.startswith("rejected/"):
                refusals[ascii(path)[1:-1]] = ascii(digest)[1:-1]
            elif witness and witness not in needed and witness not in allowed:
                differences.append(f"{quote(path)} is not what the hub has")
            yield path, digest

    inventory.seek(0)
    try:
        digest = spool_digest(files())
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise Refusal("bad-node", "The node's inventory cannot be read.") from None
    differences += [f"{what} is missing or changed" for what in missing.values()]
    if differences:
        more = (
            f"; and {len(differences) - _DIFFERENCES_SHOWN} more"
            if len(differences) > _DIFFERENCES_SHOWN
            else ""
        )
        raise Refusal("spool-differs", f"It differs: {'; '.join(differences[:_DIFFERENCES_SHOWN])}{more}.")
    return {"files": count, "sha256": digest, "refusals": refusals}
