// What `sluice sql` offers beside the tables. They are temporary, so the file holds nothing that could go stale.
export const VIEWS = `
  CREATE TEMP VIEW IF NOT EXISTS files AS
    WITH RECURSIVE tree(path, ino, depth) AS (
      SELECT '/' || name, ino, 1 FROM fs_dentry WHERE parent_ino = 1
      UNION ALL
      SELECT path || '/' || name, fs_dentry.ino, depth + 1 FROM tree JOIN fs_dentry ON parent_ino = tree.ino WHERE depth < 4096
    )
    SELECT path,
      CASE mode & 61440 WHEN 32768 THEN 'file' WHEN 16384 THEN 'directory' WHEN 40960 THEN 'symlink' ELSE 'special' END AS type,
      size, printf('%o', mode & 4095) AS mode, datetime(mtime, 'unixepoch') AS modified, target, ino
    FROM tree JOIN fs_inode USING (ino) LEFT JOIN fs_symlink USING (ino);
  CREATE TEMP VIEW IF NOT EXISTS events AS
    SELECT seq, strftime('%Y-%m-%d %H:%M:%f', time / 1000.0, 'unixepoch') AS time, op, path, outcome, agent, run, call,
      tool_calls.name AS tool, process, pid, size, sha256, priority, detail
    FROM sluice_audit LEFT JOIN tool_calls ON tool_calls.id = call`;
