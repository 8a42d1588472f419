#!/usr/bin/python3
"""usage: mutants.py [NAME...]

Takes each of the cache's checks out of a copy of the source in turn, and expects tests to fail.
It replaces the library of the throw-away server, so it runs under scripts/with-server.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support import ROOT


@dataclass
class Mutant:
    name: str
    file: str  # in src/cache
    old: str
    new: str
    test: str  # in proof_test.py
    scenario: str = ""  # of writers_test.py, if that must fail too
    versions: range = range(15, 19)


MUTANTS = [
    Mutant("map-bit", "proof.c", "trusts_map & check->bits[p] &", "trusts_map &",
           "ChecksWithoutChecksums.test_bits_that_truncation_has_cleared"),
    Mutant("map-lsn", "proof.c", "map_lsn != proof->map_lsn ||", "",
           "Checks.test_a_bit_that_was_set_again", "standby"),
    Mutant("map-page-flag", "proof.c", "&& PageIsAllVisible(BufferGetPage(page->buffer))", "",
           "Checks.test_a_map_that_is_wrong"),
    Mutant("map-serializable", "proof.c", "trusts_map = !Check", "trusts_map = true || !Check",
           "Serializable.test_every_page_is_locked"),
    Mutant("page-lsn", "proof.c", "&& proof->lsn == BufferGetLSNAtomic(buffer)", "",
           "Checks.test_a_changed_page", "checksums"),
    Mutant("page-lsn-0", "proof.c", "return proof->lsn != InvalidXLogRecPtr &&",
           "return proof->digest != HWC_NO_DIGEST &&",
           "MinimalWal.test_a_zeroed_page_has_none_either", versions=range(16, 19)),
    Mutant("writers-ended", "proof.c", "|| !FullTransactionIdPrecedes(found.horizon, check->xmin)",
           "", "Checks.test_a_commit_or_an_abort_moves_no_lsn", "no-checksums"),
    Mutant("old-snapshot", "proof.c", "= FullTransactionIdPrecedes(proof->horizon, check->xmin)",
           "= true", "Checks.test_an_old_snapshot_and_a_new_one_take_turns", "checksums"),
    Mutant("inserters", "proof.c", "if (TransactionIdIsNormal(xid = HeapTupleHeaderGetXmin(tuple)))",
           "if ((xid = InvalidTransactionId))",
           "Checks.test_a_commit_or_an_abort_moves_no_lsn", "minimal"),
    Mutant("deleters", "proof.c", "if (!(tuple->t_infomask & HEAP_XMAX_INVALID) &&", "if (false &&",
           "Checks.test_a_commit_or_an_abort_moves_no_lsn", "standby"),
    Mutant("multixacts", "proof.c", "HeapTupleHeaderGetUpdateXid(tuple)",
           "HeapTupleHeaderGetRawXmax(tuple)", "Checks.test_an_updater_within_a_multixact"),
    Mutant("epochs", "proof.c", "FullTransactionIdFromU64(known.value + (int32) (xid -",
           "FullTransactionIdFromU64(known.value + xid - (int64) (",
           "Wraparound.test_snapshots_on_both_sides"),
    Mutant("digest-xmin", "proof.c", "identity << 16 ^ page->offsets[i]", "page->offsets[i]",
           "Checks.test_a_new_tuple_in_an_old_one_s_place"),
    Mutant("digest-offset", "proof.c", "identity << 16 ^ page->offsets[i]", "identity",
           "Checks.test_as_many_tuples_of_one_inserter"),
    Mutant("overwritten-xmin", "proof.c", "return lsn ? ~lsn : 0;", "return xmin;",
           "Checks.test_surgery"),
    Mutant("own-rows", "proof.c", "TransactionIdIsCurrentTransactionId(xmin)", "false",
           "Checks.test_uncommitted_rows_are_not_cached"),
    Mutant("checked-digest", "reader.c", "pages->digests[position] != digest)",
           "pages->digests[position] == HWC_IMPOSSIBLE_DIGEST)", "Checks.test_a_changed_page"),
    Mutant("stored-digest", "reader.c", "reader->differs[p] |= differs;", "",
           "Checks.test_a_column_that_missed_a_change"),
    Mutant("unlogged", "key.c", "!RelationIsPermanent(table)", "false",
           "Refusals.test_unlogged_and_temporary_tables"),
    Mutant("catalogs", "key.c", "IsCatalogRelation(table)", "false",
           "Refusals.test_a_catalog_is_updated_in_place"),
    Mutant("new-file", "key.c", "if (may_have_new_file(table))",
           "if (may_have_new_file(table) && false)", "Refusals.test_a_file_that_is_new", "minimal"),
    Mutant("new-file-in-worker", "key.c", "if (!IsParallelWorker())", "if (true)",
           "Refusals.test_a_new_file_that_a_worker_scans_alone"),
    Mutant("expiring-snapshots", "key.c", "if (HWC_SNAPSHOTS_EXPIRE)", "if (false)",
           "ExpiringSnapshots", versions=range(15, 17)),
    Mutant("key-file", "key.c", "HWC_FILE_NUMBER(table)", "RelationGetRelid(table)",
           "Keys.test_a_rewrite_that_keeps_every_xmin"),
    Mutant("key-type", "key.c", "key->type = column->atttypid;", "",
           "Keys.test_defaults_of_two_types_that_have_the_same_bits"),
    Mutant("key-missing-value", "key.c", "HwcCacheKey *key;\n\n\tif (!isnull &&",
           "HwcCacheKey *key;\n\n\tisnull = true;\n\tif (!isnull &&",
           "Keys.test_a_column_s_number_returns_after_a_rollback"),
]  # fmt: skip


def verdict(program, *arguments):
    """How a test ends: it passes, gets another answer than stock's, or fails in some other way."""
    done = subprocess.run(
        [ROOT / "test/cache" / program, *arguments], capture_output=True, check=False
    )
    if done.returncode == 0:
        return "SURVIVED"
    is_wrong = b"Error: hwc gave" in done.stderr or b"Error: the cursors differ" in done.stderr
    return "wrong answer" if is_wrong else "failed"


def is_caught(mutant, copy):
    path = copy / "src/cache" / mutant.file
    source = path.read_text()
    assert source.count(mutant.old) == 1, f"{mutant.name} no longer applies to {mutant.file}"
    path.write_text(source.replace(mutant.old, mutant.new))
    installation = Path(os.environ["PGHOST"]).parent / "install"
    subprocess.run([copy / "scripts/build", "install", f"DESTDIR={installation}"], check=True)
    path.write_text(source)

    verdicts = {mutant.test: verdict("proof_test.py", mutant.test)}
    if mutant.scenario:
        verdicts[mutant.scenario] = verdict("writers_test.py", "3000", mutant.scenario)
    print(f"{mutant.name:20}", "; ".join(f"{k}: {v}" for k, v in verdicts.items()), flush=True)
    return "SURVIVED" not in verdicts.values()


def main():
    version = subprocess.check_output([os.environ["PG_CONFIG"], "--version"], text=True)
    major = int(version.split()[1][:2])
    names = sys.argv[1:] or [mutant.name for mutant in MUTANTS if major in mutant.versions]
    mutants = {mutant.name: mutant for mutant in MUTANTS}

    # With their times, so that only a changed file is compiled again.
    with tempfile.TemporaryDirectory() as directory:
        copy = Path(directory)
        for folder in ("src", "scripts", f"build/{major}"):
            shutil.copytree(ROOT / folder, copy / folder, symlinks=True)
        for file in (ROOT / "Makefile", *ROOT.glob("hwc*")):
            shutil.copy2(file, copy)
        caught = [is_caught(mutants[name], copy) for name in names]
    print(f"{sum(caught)} of {len(caught)} were caught")
    sys.exit(not all(caught))


if __name__ == "__main__":
    main()
