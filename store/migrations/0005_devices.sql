-- A console session that a device remembers has that device's name. `used` is kept for those alone.
ALTER TABLE credential ADD COLUMN device TEXT;
ALTER TABLE credential ADD COLUMN used TEXT;
