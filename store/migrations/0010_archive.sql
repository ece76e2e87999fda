-- When the run closed. It is NULL for an open run, and for an imported one, which was never open.
ALTER TABLE run ADD COLUMN closed TEXT;
UPDATE run SET closed = closing.ts
FROM (SELECT target, max(ts) AS ts FROM audit WHERE action = 'run.close' GROUP BY target) AS closing
WHERE closing.target = run.id;

-- Why automatic archival last failed to archive this run, to pull from this node, or to use its folder.
ALTER TABLE run ADD COLUMN archive_failure TEXT;
ALTER TABLE node ADD COLUMN archive_failure TEXT;
ALTER TABLE hub ADD COLUMN archive_failure TEXT;
