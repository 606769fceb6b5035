"""Leaderboards: entries, their verification, and the site. Only replaying imports torch."""
