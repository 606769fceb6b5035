"""`robench judge`: read adversarial clouds from other code, find their clean clouds, score them."""
