"""Where data lies: files, folders, zip archives and downloads."""
