"""Results, from a run or a leaderboard, and the views that lay them out as tables. No torch."""
