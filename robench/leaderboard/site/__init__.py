"""The leaderboard's pages: templates, style and script, and what fills them."""
