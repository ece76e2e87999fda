-- The id of the latest attempt's Slurm job or container.
ALTER TABLE launch ADD COLUMN job TEXT;
